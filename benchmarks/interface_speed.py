"""Timing of the Python interfaces of treestill and spaCy, for speed.py.

Each `measure_` function is meant for a new process, and excludes imports and loading. spaCy is
imported inside functions, so that the other benchmark processes stay small.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

from timing import measure_rate, measure_seconds

import treestill

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

SPACY_MODEL = "de_core_news_sm"
SPACY_BATCH_SIZES = (16, 32, 64, 128, 256)
_WARM_UP_TEXT = "Dieser Satz wird nicht gemessen."


class InterfaceSpeed(NamedTuple):
    """The throughput of `pipe`, and the median latency of a call on one sentence."""

    words_per_second: float
    latency_seconds: float


def _load_spacy() -> Language:
    import spacy

    nlp = spacy.load(SPACY_MODEL, exclude=["ner"])
    nlp(_WARM_UP_TEXT)
    return nlp


def _read_docs(docs: Iterable[Doc]) -> int:
    """Read the attributes of every token, and return the number of tokens."""
    return sum(
        len([(t.text, t.lemma_, t.pos_, t.tag_, str(t.morph), t.head.i, t.dep_) for t in doc])
        for doc in docs
    )


def _read_documents(documents: Iterable[treestill.Document]) -> int:
    """Read the attributes of every word, and return the number of words."""
    return sum(
        len([(w.form, w.lemma, w.upos, w.xpos, w.feats, w.head, w.deprel) for w in document.words])
        for document in documents
    )


def _measure_latency(parse: Callable[[str], object], texts: Sequence[str]) -> float:
    return median(measure_seconds(partial(parse, text)) for text in texts)


def measure_spacy_rates(texts: Sequence[str], batch_sizes: Sequence[int]) -> dict[int, float]:
    """Return the tokens per second of spaCy's `pipe` at each batch size, reading no attributes."""
    nlp = _load_spacy()

    def parse(batch_size: int) -> int:
        return sum(map(len, nlp.pipe(texts, batch_size=batch_size)))

    return {size: measure_rate(partial(parse, size)) for size in batch_sizes}


def measure_spacy(
    texts: Sequence[str], single_texts: Sequence[str], batch_size: int
) -> InterfaceSpeed:
    """Time spaCy's `pipe` on `texts`, and its call on each of `single_texts`."""
    return _measure_pipeline(_load_spacy(), texts, single_texts, batch_size)


def measure_plugin(texts: Sequence[str], single_texts: Sequence[str]) -> InterfaceSpeed:
    """Time a blank German spaCy pipeline with the treestill component. See `measure_spacy`."""
    import spacy

    nlp = spacy.blank("de")
    nlp.add_pipe("treestill")
    nlp(_WARM_UP_TEXT)
    return _measure_pipeline(nlp, texts, single_texts, batch_size=None)


def _measure_pipeline(
    nlp: Language, texts: Sequence[str], single_texts: Sequence[str], batch_size: int | None
) -> InterfaceSpeed:
    return InterfaceSpeed(
        measure_rate(lambda: _read_docs(nlp.pipe(texts, batch_size=batch_size))),
        _measure_latency(lambda text: _read_docs([nlp(text)]), single_texts),
    )


def measure_library(texts: Sequence[str], single_texts: Sequence[str]) -> InterfaceSpeed:
    """Time the German `Parser`, and check that batching does not change its output."""
    nlp = treestill.load("de")
    nlp(_WARM_UP_TEXT)
    speed = InterfaceSpeed(
        measure_rate(lambda: _read_documents(nlp.pipe(texts))),
        _measure_latency(lambda text: _read_documents([nlp(text)]), single_texts),
    )
    for text, document in zip(single_texts, nlp.pipe(single_texts), strict=True):
        assert nlp(text).to_conllu() == document.to_conllu(), text
    return speed
