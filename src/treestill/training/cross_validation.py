"""Jackknifing: training data with out-of-fold predictions, as noisy as those on new text."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from treestill.corpus.conllu import read_conllu, write_conllu
from treestill.corpus.sentence import Sentence
from treestill.decoding.annotator import Annotator


def jackknife(
    sentences: Sequence[Sentence],
    train_annotator: Callable[[Sequence[Sentence]], Annotator],
    fold_count: int,
    threads: int = 1,
    cache_directory: Path | None = None,
) -> tuple[Annotator, list[Sentence]]:
    """Return an annotator trained on all `sentences`, and copies with out-of-fold annotation.

    Each fold is a contiguous range, so that the rare words of a document are unseen, as they are
    at inference. Finished folds are stored in `cache_directory` and are not computed again.
    """
    fold_count = min(fold_count, len(sentences))

    def annotate_fold(fold: int) -> list[Sentence]:
        path = cache_directory and cache_directory / f"{fold}.conllu"
        if path and path.exists():
            return list(read_conllu(path))
        start = len(sentences) * fold // fold_count
        end = len(sentences) * (fold + 1) // fold_count
        copies = [sentence.copy() for sentence in sentences[start:end]]
        train_annotator([*sentences[:start], *sentences[end:]] or sentences).annotate(copies)
        if path:
            write_conllu(copies, path)
        return copies

    if threads == 1:  # Train in the main thread, which Ctrl-C interrupts.
        folds = list(map(annotate_fold, range(fold_count)))
        return train_annotator(sentences), list(chain.from_iterable(folds))
    with ThreadPoolExecutor(threads) as pool:
        full_annotator = pool.submit(train_annotator, sentences)
        folds = list(pool.map(annotate_fold, range(fold_count)))
    return full_annotator.result(), list(chain.from_iterable(folds))
