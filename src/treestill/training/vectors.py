"""Skipgram training of word and tag vectors, with progress messages."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

from treestill.config import VectorsConfig
from treestill.corpus.sentence import Sentence
from treestill.decoding.annotator import Annotator
from treestill.encoding.tagsets import get_tags
from treestill.errors import require_extra
from treestill.features.vectors import Vectors
from treestill.training.data import TrainingOptions
from treestill.training.progress import track_progress

_BATCH_SENTENCES = 2000


def train_skipgram(
    title: str, sequences: Iterable[Sequence[str]], config: VectorsConfig, seed: int, threads: int
) -> Vectors:
    """Learn a vector for each frequent item of `sequences`."""
    with require_extra("embed"):
        from treestill.embeddings.skipgram import learn_vectors

    with track_progress(title) as report:
        return learn_vectors(
            sequences, config, seed, threads, lambda fraction: report(fraction, None)
        )


def learn_input_vectors(
    title: str, sequences: Iterable[Sequence[str]], config: VectorsConfig, options: TrainingOptions
) -> Vectors:
    """Learn vectors for a network's input, on one thread if they must be deterministic."""
    threads = 1 if config.deterministic else options.core_count
    return train_skipgram(title, sequences, config, options.seed, threads)


def iter_tag_sequences(
    sentences: Iterable[Sentence], tagset: str, taggers: Sequence[Annotator] = ()
) -> Iterator[list[str]]:
    """Yield the tags of each sentence in `tagset`, after `taggers` have annotated it."""
    for batch in batched(sentences, _BATCH_SENTENCES, strict=False):
        for sentence in batch:
            sentence.check_length()
        for tagger in taggers:
            tagger.annotate(batch)
        yield from (get_tags(sentence, tagset) for sentence in batch)
