"""Selection of the sentences to which two parsers assign the same tree."""

from collections.abc import Iterable, Iterator
from itertools import batched

from treestill.corpus.sentence import Sentence
from treestill.runtime.model import Model

_BATCH_SENTENCES = 2000


def filter_by_agreement(parsed: Iterable[Sentence], second: Model) -> Iterator[Sentence]:
    """Yield the `parsed` sentences for which `second` predicts the same heads and relations."""
    for batch in batched(parsed, _BATCH_SENTENCES, strict=False):
        second_parses = [sentence.copy(()) for sentence in batch]
        second.annotate(second_parses)
        for sentence, second_parse in zip(batch, second_parses, strict=True):
            if sentence.head == second_parse.head and sentence.deprel == second_parse.deprel:
                yield sentence
