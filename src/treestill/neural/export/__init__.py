"""Export of a torch network to int8 ONNX graphs."""
