"""The public training functions: supervised training, distillation and self-training."""
