"""What a distillation says before it starts: whether the text suffices, and how long it takes."""

import time
from functools import cache
from pathlib import Path
from timeit import timeit

import numpy as np

from treestill.config import NetworkConfig, TrainingConfig
from treestill.neural.schedules import TrainingSchedule
from treestill.runtime.model import Model
from treestill.training.labelling import measure_speed, read_trial_sentences
from treestill.training.progress import format_duration, log
from treestill.training.run import Run

MIN_RAW_WORDS = 100_000
_PARSING_SPEEDUP = 6
"""A network labels text about this many times as fast as it trains."""
_NOMINAL_WORDS_PER_SECOND = 10_000
_NOMINAL_WEIGHT_COUNT = 600_000
_NOMINAL_FLOPS = 60e9
"""The default BiLSTM, with `_NOMINAL_WEIGHT_COUNT` encoder weights, on a core of this speed."""
_PRETRAINED_LAYER_WEIGHTS = 7_100_000
"""The weights in a layer of a base-size encoder."""


def warn_about_little_text(raw_word_count: int, treebank_word_count: int = 0) -> None:
    """Log a warning if the raw text is too short to improve a model."""
    if raw_word_count < (minimum := max(MIN_RAW_WORDS, treebank_word_count)):
        log.warning(
            "warning: %s raw words are too few to gain much; expected at least %s",
            f"{raw_word_count:,}",
            f"{minimum:,}",
        )


def log_duration(seconds: float) -> None:
    """Log the estimated duration of a run on a CPU."""
    log.info("on a CPU, the whole run should take roughly %s", format_duration(seconds))


def estimate_training_seconds(
    network: NetworkConfig, schedule: TrainingConfig, epoch_words: int
) -> float:
    """Estimate a training's time from the encoder's size and the speed of a matrix product."""
    return TrainingSchedule(schedule, epoch_words).total_words / _estimate_speed(network)


def estimate_labelling_seconds(run: Run, teacher: Path | NetworkConfig, word_count: int) -> float:
    """Estimate the time in which `teacher` labels the words. A trained one is timed."""
    if isinstance(teacher, NetworkConfig):
        speed = _PARSING_SPEEDUP * _estimate_speed(teacher)
    else:
        speed = measure_speed(Model.load(teacher), read_trial_sentences(run))
    return word_count / max(speed, 1) / run.data.options.core_count


def _estimate_speed(network: NetworkConfig) -> float:
    """Return the words per second at which `network` trains on one core."""
    if network.pretrained:
        weight_count = network.pretrained_layers * _PRETRAINED_LAYER_WEIGHTS
    else:
        weight_count = 24 * network.layers * network.hidden**2
    # Half of the default network's step does not depend on the size of its encoder.
    relative_cost = (1 + weight_count / _NOMINAL_WEIGHT_COUNT) / 2
    return _NOMINAL_WORDS_PER_SECOND * _measure_flops() / _NOMINAL_FLOPS / relative_cost


@cache
def _measure_flops() -> float:
    """Return the floating-point operations per CPU second of a matrix product."""
    matrix = np.ones((512, 512), np.float32)
    seconds = timeit(lambda: matrix @ matrix, timer=time.process_time, number=10) / 10
    return 2 * float(len(matrix)) ** 3 / max(seconds, 1e-3)
