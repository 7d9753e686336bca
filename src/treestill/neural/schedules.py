"""The length of a training, its learning rate, and when it scores the dev set."""

import math
from collections.abc import Sequence

from treestill.config import TrainingConfig

_EVALUATION_COUNT = 10
_MAX_EPOCHS = 150
_MIN_STEPS_PER_EPOCH = 10
_MIN_BATCH_WORDS = 100


class TrainingSchedule:
    """A function of the words seen and the dev scores so far, so it has no state to save."""

    def __init__(self, config: TrainingConfig, epoch_words: int) -> None:
        self._config, self._has_plateau_decay = config, config.decay == "plateau"
        epochs = config.epochs or min(_MAX_EPOCHS, config.epoch_scale / math.sqrt(epoch_words))
        self.total_words = epoch_words * epochs
        max_batch_words = max(_MIN_BATCH_WORDS, epoch_words // _MIN_STEPS_PER_EPOCH)
        self.batch_words = min(config.batch_words, max_batch_words)
        self._evaluation_interval = (
            epoch_words if self._has_plateau_decay else self.total_words / _EVALUATION_COUNT
        )
        max_warmup_words = (config.warmup_steps or math.inf) * self.batch_words
        self._warmup_words = min(config.warmup * self.total_words, max_warmup_words)

    def get_rate_factor(self, word_count: float, scores: Sequence[float]) -> float:
        """Return the fraction of the peak learning rate to use after `word_count` words."""
        if word_count < self._warmup_words:
            return word_count / self._warmup_words
        if self._has_plateau_decay:
            stalls = self._count_epochs_without_improvement(scores)
            reductions = sum(count > 0 and count % self._config.patience == 0 for count in stalls)
            return self._config.plateau_factor**reductions
        return max(self.total_words - word_count, 0) / (self.total_words - self._warmup_words)

    def should_evaluate(self, word_count: int, scores: Sequence[float]) -> bool:
        """Return whether the next dev score is due."""
        return word_count >= min(self._evaluation_interval * (len(scores) + 1), self.total_words)

    def is_finished(self, word_count: int, scores: Sequence[float]) -> bool:
        """Return whether training has reached its length, or stops early."""
        if word_count >= self.total_words:
            return True
        stalls = self._count_epochs_without_improvement(scores)
        return self._has_plateau_decay and self._config.stop_after in stalls

    def _count_epochs_without_improvement(self, scores: Sequence[float]) -> list[int]:
        """Return, after each epoch, the epochs since the best score. Warm-up does not count."""
        counts, best_score, count = [], -math.inf, 0
        for epoch, score in enumerate(scores, 1):
            in_warmup = epoch * self._evaluation_interval <= self._warmup_words
            count = 0 if score > best_score or in_warmup else count + 1
            best_score = max(best_score, score)
            counts.append(count)
        return counts
