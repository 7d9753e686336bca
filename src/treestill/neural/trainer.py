"""The training loop of every network: for treebanks and raw text, students and teachers."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from treestill.config import TrainingConfig
from treestill.corpus.treebank import ShardedDataset
from treestill.neural.batch_sampling import sample_batches
from treestill.neural.batches import Batch
from treestill.neural.checkpoint import TrainingState, load_checkpoint, save_checkpoint
from treestill.neural.datasets import EncodedDataset, SegmentEncoder, encode_dataset
from treestill.neural.distributed import DistributedTrainingStep, ProcessGroup
from treestill.neural.network import Network
from treestill.neural.optimization import TrainingStep
from treestill.neural.schedules import TrainingSchedule

CHECKPOINT_SECONDS = 60.0
_SEED_MULTIPLIER = 1_000_003


@dataclass
class Trainer:
    """Trains a network in place, and leaves it with the weights that had the best dev score.

    Each step's batch and dropout masks follow from the seed and the step's index, so a training
    that resumes from its checkpoint ends with the same weights as an uninterrupted one.

    Attributes:
        network: The network, already on its device.
        config: The schedule, learning rates and dropout rates.
        seed: The seed of batches and dropout masks.
        evaluate: Returns the network's current dev score.
        report: Receives the finished fraction and the latest dev score after each step.
        checkpoint: The file to resume from, if it exists, and to save to.
        workers: The number of processes that encode the dataset.
        process_group: The ranks that share each batch, under torchrun.
    """

    network: Network
    config: TrainingConfig
    seed: int
    evaluate: Callable[[], float]
    report: Callable[[float, float | None], None]
    checkpoint: Path | None = None
    workers: int = 1
    process_group: ProcessGroup | None = None

    def run(self, dataset: ShardedDataset) -> TrainingState:
        """Train on `dataset`, and return the learning curve and the time taken."""
        network, start_time = self.network, time.monotonic()
        encoder = SegmentEncoder(network.input_encoder, network.labels, self.config.temperature)
        directory = self.checkpoint.parent if self.checkpoint else None
        with encode_dataset(dataset, encoder, self.workers, directory) as encoded:
            schedule = TrainingSchedule(self.config, dataset.words)
            state = self._train(encoded, encoder.target_columns, schedule, start_time)
        network.load_state_dict(state.best, strict=False)
        network.merge_vector_updates()
        network.zero_grad()
        return state

    def _train(
        self,
        dataset: EncodedDataset,
        target_columns: dict[str, slice],
        schedule: TrainingSchedule,
        start_time: float,
    ) -> TrainingState:
        step_type = DistributedTrainingStep if self.process_group else TrainingStep
        feature_counts = torch.from_numpy(dataset.feature_counts).float()
        step, state = step_type(self.network, self.config, feature_counts), TrainingState()
        if self.checkpoint and self.checkpoint.exists():
            state = load_checkpoint(self.checkpoint, step.weights, step.optimizers)
        start_time -= state.seconds
        save_time = time.monotonic()
        batches = self._iter_batches(dataset, target_columns, schedule.batch_words, state)
        while not schedule.is_finished(state.words, state.scores):
            batch = next(batches)
            rate_factor = schedule.get_rate_factor(state.words + batch.word_count / 2, state.scores)
            step_seed = self.seed * _SEED_MULTIPLIER + state.words
            step.run(batch, schedule.batch_words, rate_factor, step_seed)
            state.batch += 1
            state.words += batch.word_count
            if schedule.should_evaluate(state.words, state.scores):
                self._record_score(state, step)
            latest_score = state.curve[-1][1] if state.curve else None
            self.report(min(state.words / schedule.total_words, 1), latest_score)
            state.seconds = time.monotonic() - start_time
            if self.checkpoint and time.monotonic() - save_time > CHECKPOINT_SECONDS:
                save_checkpoint(self.checkpoint, state, step.weights, step.optimizers)
                save_time = time.monotonic()
        return state

    def _iter_batches(
        self,
        dataset: EncodedDataset,
        target_columns: dict[str, slice],
        batch_words: int,
        state: TrainingState,
    ) -> Iterator[Batch]:
        """Yield batches endlessly from the position in `state`, and advance `state.part`."""
        while True:
            epoch, position = divmod(state.part, len(dataset))
            order = np.random.default_rng([self.seed, 0, epoch]).permutation(len(dataset))
            yield from sample_batches(
                dataset.load_segment(order[position]),
                target_columns,
                batch_words,
                self.config.augment,
                np.random.default_rng([self.seed, 1, state.part]),
                skip_count=state.batch,
            )
            state.part, state.batch = state.part + 1, 0

    def _record_score(self, state: TrainingState, step: TrainingStep) -> None:
        score = self.evaluate()
        if score >= max(state.scores, default=score):
            state.best = {
                name: weight.detach().to("cpu", copy=True) for name, weight in step.weights.items()
            }
        state.curve.append((state.words, score))
