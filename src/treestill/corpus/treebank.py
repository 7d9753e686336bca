"""Annotated sentences for training: reading, sampling and splitting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import getitem

from treestill.corpus.block import SentenceBlock
from treestill.corpus.conllu import read_conllu
from treestill.corpus.sentence import Sentence
from treestill.errors import TreestillError
from treestill.io.streams import StrPath, get_source_name

_DEV_FRACTION = 0.08
_MAX_DEV_WORDS = 10_000
_MIN_DISTINCT_SENTENCES = 10
_MAX_OVERLAP = 0.2
"""The fraction of held-out words that may be in training sentences. Official splits share some."""


@dataclass
class ShardedDataset:
    """Training sentences in shards, which are loaded one at a time.

    Attributes:
        parts: The number of shards.
        words: The total number of words.
        load: Returns the sentences of the shard with a given index. It is picklable.
    """

    parts: int
    words: int
    load: Callable[[int], SentenceBlock | Sequence[Sentence]]

    @classmethod
    def from_sentences(cls, sentences: Sequence[Sentence]) -> ShardedDataset:
        """Return a dataset with `sentences` as its only shard."""
        return cls(1, count_words(sentences), partial(getitem, [sentences]))


def count_words(sentences: Sequence[Sentence]) -> int:
    """Return the total number of syntactic words."""
    return sum(map(len, sentences))


def read_treebank(paths: Sequence[StrPath], encoding: str = "utf-8") -> list[Sentence]:
    """Read all sentences of `paths`, checking that each is a tree or a partial tree."""
    sentences: list[Sentence] = []
    interned: dict[str, str] = {}  # One string for each distinct cell takes a fifth of the memory.
    for path in paths:
        previous_count = len(sentences)
        for sentence in read_conllu(path, encoding):
            sentence.check_length()
            sentence.check_tree()
            for column in ("form", "lemma", "upos", "xpos", "feats", "deprel", "deps", "misc"):
                cells = getattr(sentence, column)
                cells[:] = map(interned.setdefault, cells, cells, strict=True)
            sentences.append(sentence)
        if len(sentences) == previous_count:
            raise TreestillError(
                f"{get_source_name(path)}: the treebank is empty: it has no sentences"
            )
    return sentences


def sample_evenly(sentences: Sequence[Sentence], word_count: int) -> list[Sentence]:
    """Return every n-th sentence, with n chosen to give about `word_count` words."""
    return list(sentences[:: max(1, round(count_words(sentences) / max(word_count, 1)))])


def split_dev_set(sentences: Sequence[Sentence]) -> tuple[list[Sentence], list[Sentence]]:
    """Split `sentences` into a training set and a dev set. A single sentence serves as both.

    If the treebank repeats itself, the duplicates of dev sentences are left out of training, unless
    that leaves only a few distinct sentences.
    """
    dev_word_count = min(int(count_words(sentences) * _DEV_FRACTION), _MAX_DEV_WORDS)
    dev = sample_evenly(sentences, dev_word_count)
    held_out = set(dev)
    train = [sentence for sentence in sentences if sentence not in held_out] or dev
    duplicates, overlap = _find_overlap(train, dev)
    if overlap > _MAX_OVERLAP:
        remaining = [sentence for sentence in train if sentence not in duplicates]
        if len({tuple(sentence.form) for sentence in remaining}) >= _MIN_DISTINCT_SENTENCES:
            train = remaining
    return train, dev


def check_held_out(train: Sequence[Sentence], held_out: Sequence[Sentence], parameter: str) -> None:
    """Raise `TreestillError` if much of `held_out`, the split `parameter`, is in `train`."""
    duplicates, overlap = _find_overlap(train, held_out)
    if overlap > _MAX_OVERLAP:
        files = ", ".join(sorted({str(sentence.source) for sentence in duplicates}))
        raise TreestillError(
            f"`{parameter}` {held_out[0].source}: {overlap:.0%} of its words are in sentences that "
            f"also occur in the training data ({files}), which would inflate its scores; "
            "remove them from the training data",
            parameter,
        )


def _find_overlap(
    train: Sequence[Sentence], held_out: Sequence[Sentence]
) -> tuple[set[Sentence], float]:
    """Return the training sentences that are in `held_out`, and the fraction of it they cover."""
    held_out_texts = ["".join(sentence.form) for sentence in held_out]
    distinct_texts = set(held_out_texts)
    duplicates = {sentence for sentence in train if "".join(sentence.form) in distinct_texts}
    shared_texts = {"".join(sentence.form) for sentence in duplicates}
    shared = [s for s, text in zip(held_out, held_out_texts, strict=True) if text in shared_texts]
    return duplicates, count_words(shared) / max(count_words(held_out), 1)
