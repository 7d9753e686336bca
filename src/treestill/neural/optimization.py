"""One training step: the gradients of a batch, and the update of the weights."""

import torch
from torch import Tensor

from treestill.config import TrainingConfig
from treestill.neural.batches import Batch
from treestill.neural.devices import autocast_context, training_context
from treestill.neural.dropout import DropoutConfig
from treestill.neural.losses import compute_loss
from treestill.neural.network import Network
from treestill.neural.optimizers import build_optimizers

_MAX_GRADIENT_NORM = 5.0


class TrainingStep:
    """Updates a network's weights from batches.

    Args:
        network: The network, already on its device.
        config: The learning rates and dropout rates.
        feature_counts: The number of training words that have each hashed feature.
    """

    def __init__(self, network: Network, config: TrainingConfig, feature_counts: Tensor) -> None:
        self.network, self.config, self.feature_counts = network, config, feature_counts
        self.dropout = DropoutConfig.from_config(config, feature_counts.to(network.device))
        self.weights = {
            name: weight for name, weight in network.named_parameters() if weight.requires_grad
        }
        self.dense_weights = [
            weight for name, weight in self.weights.items() if not name.startswith("embedding.")
        ]
        self.optimizers = build_optimizers(network, config)

    def run(self, batch: Batch, batch_words: int, rate_factor: float, seed: int) -> None:
        """Take one step.

        Args:
            batch: The sentences and their targets.
            batch_words: The nominal batch size, by which the loss is divided.
            rate_factor: The fraction of the peak learning rates to use.
            seed: The seed of the dropout masks.
        """
        for optimizer in self.optimizers:
            optimizer.zero_grad()
            for group in optimizer.param_groups:
                group["lr"] = group.setdefault("peak_rate", group["lr"]) * rate_factor
        if not self.network.training:
            self.network.train()
        torch.manual_seed(seed)
        with training_context(self.network.device, self.config.deterministic):
            self._compute_gradients(batch, batch_words)
            torch.nn.utils.clip_grad_norm_(self.dense_weights, _MAX_GRADIENT_NORM, foreach=True)
            for optimizer in self.optimizers:
                optimizer.step()

    def _compute_gradients(self, batch: Batch, batch_words: float) -> None:
        device = self.network.device
        with autocast_context(device, self.network.config):
            loss = self._compute_loss(batch.to(device)) / batch_words
        torch.autograd.backward(loss)

    def _compute_loss(self, batch: Batch) -> Tensor:
        return compute_loss(self.network, batch, self.dropout)
