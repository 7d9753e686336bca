"""Data-parallel training under torchrun: each rank computes the gradient of its shard of a batch.

Rank zero runs the recipe and broadcasts each network and batch. The other ranks therefore need
none of its files, and a run's directory has one writer.
"""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim.optimizer import StateDict

from treestill.config import NetworkConfig, TrainingConfig
from treestill.encoding.labels import Labels
from treestill.features.inputs import StaticVectors
from treestill.neural.batches import Batch
from treestill.neural.devices import choose_device
from treestill.neural.losses import compute_loss
from treestill.neural.network import Network
from treestill.neural.optimization import TrainingStep
from treestill.workers import count_available_cores

_TIMEOUT = timedelta(days=365)
"""The other ranks wait while rank zero labels text. If a rank dies, torchrun ends the rest."""


@dataclass(frozen=True)
class ProcessGroup:
    """Rank zero's evidence that the other ranks are waiting for work."""

    world_size: int


class _NetworkMessage(NamedTuple):
    network_config: NetworkConfig
    labels: Labels
    inputs: StaticVectors
    training_config: TrainingConfig
    feature_counts: Tensor
    optimizer_states: list[StateDict]


class _StepMessage(NamedTuple):
    batch: Batch
    batch_words: int
    rate_factor: float
    seed: int


@contextmanager
def distributed_context(device: str, threads: int) -> Iterator[ProcessGroup | None]:
    """Yield the process group on rank zero, or None outside torchrun.

    On any other rank, compute gradients until rank zero's process ends, and then exit.

    Args:
        device: The kind of device on which the other ranks compute.
        threads: The number of torch threads of the other ranks.
    """
    if not dist.is_torchelastic_launched() or int(os.environ["WORLD_SIZE"]) == 1:
        yield None
        return
    if not dist.is_initialized():
        dist.init_process_group("gloo", timeout=_TIMEOUT)
        # A script can call several recipes, so the group lasts as long as the process.
        if not dist.get_rank():
            atexit.register(stop_workers)
    if dist.get_rank():
        torch.set_num_threads(threads)
        run_worker_loop(choose_device(device))
        _destroy_process_group()
        raise SystemExit(0)
    yield ProcessGroup(dist.get_world_size())


def run_worker_loop(device: torch.device) -> None:
    """Take part in the steps that rank zero broadcasts, until it sends None."""
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    while message := _broadcast_message(None):
        if isinstance(message, _NetworkMessage):
            network = Network(message.network_config, message.labels, message.inputs).to(device)
            step = DistributedTrainingStep(network, message.training_config, message.feature_counts)
            for optimizer, state in zip(step.optimizers, message.optimizer_states, strict=True):
                optimizer.load_state_dict(state)
            step.synchronize_weights()
        else:
            TrainingStep.run(step, *message)


def stop_workers() -> None:
    """End the worker loop of the other ranks."""
    _broadcast_message(None)
    _destroy_process_group()


def _destroy_process_group() -> None:
    dist.barrier()
    # DDP keeps gloo's threads alive, and they abort the process if Python ends before they do.
    gc.collect()
    dist.destroy_process_group()


def _broadcast_message(
    message: _NetworkMessage | _StepMessage | None,
) -> _NetworkMessage | _StepMessage | None:
    """Return rank zero's `message` on every rank."""
    objects = [message]
    dist.broadcast_object_list(objects, src=0)
    return objects[0]


class _LossModule(nn.Module):
    """The module that DDP wraps. It has only the dense weights: NCCL can't sum sparse gradients."""

    def __init__(self, step: TrainingStep) -> None:
        super().__init__()
        self.weights = nn.ParameterList(step.dense_weights)
        self._step = step

    def forward(self, batch: Batch) -> Tensor:
        return compute_loss(self._step.network, batch, self._step.dropout)


class DistributedTrainingStep(TrainingStep):
    """A step whose gradients, summed over the ranks, are those of a single process."""

    _loss_module: nn.parallel.DistributedDataParallel | None = None
    _gradient_group: dist.ProcessGroup | None = None

    def synchronize_weights(self) -> None:
        """Copy rank zero's weights to every rank."""
        cores_per_rank = max(count_available_cores() // int(os.environ["LOCAL_WORLD_SIZE"]), 1)
        torch.set_num_threads(min(torch.get_num_threads(), cores_per_rank))
        if self.network.device.type == "cuda":
            self._gradient_group = cast(dist.ProcessGroup, dist.new_group(backend="nccl"))
        for table in self.network.embedding.parameters():
            dist.broadcast(table.detach(), 0, self._gradient_group)
        self._loss_module = nn.parallel.DistributedDataParallel(
            _LossModule(self), process_group=self._gradient_group, static_graph=True
        )

    def run(self, batch: Batch, batch_words: int, rate_factor: float, seed: int) -> None:
        """Broadcast the batch from rank zero, and take one step on all ranks."""
        if self._loss_module is None:  # not in the constructor: a checkpoint is loaded after it
            message = _NetworkMessage(
                network_config=self.network.config,
                labels=self.network.labels,
                inputs=self.network.inputs,
                training_config=self.config,
                feature_counts=self.feature_counts,
                optimizer_states=[_copy_to_cpu(each.state_dict()) for each in self.optimizers],
            )
            _broadcast_message(message)
            self.synchronize_weights()
        try:
            _broadcast_message(_StepMessage(batch, batch_words, rate_factor, seed))
            super().run(batch, batch_words, rate_factor, seed)
        except BaseException:
            atexit.unregister(stop_workers)  # the other ranks are in mid-step, and would not answer
            raise

    def _compute_gradients(self, batch: Batch, batch_words: float) -> None:
        world_size = dist.get_world_size()
        # DDP averages over the ranks, and the batch's gradient is the sum.
        shard = batch.select_shard(dist.get_rank(), world_size)
        super()._compute_gradients(shard, batch_words / world_size)
        for table in self.network.embedding.parameters():
            if table.grad is not None:  # every rank looks up the same rows, in the same order
                dist.all_reduce(table.grad._values().div_(world_size), group=self._gradient_group)

    def _compute_loss(self, batch: Batch) -> Tensor:
        assert self._loss_module
        loss: Tensor = self._loss_module(batch)
        return loss


def _copy_to_cpu(optimizer_state: StateDict) -> StateDict:
    """Return the state with CPU tensors: a pickled tensor would come back on the sender's GPU."""
    moments_by_weight = {
        index: {
            name: moment.cpu() if torch.is_tensor(moment) else moment
            for name, moment in moments.items()
        }
        for index, moments in optimizer_state["state"].items()
    }
    return optimizer_state | {"state": moments_by_weight}
