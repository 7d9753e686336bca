"""Reading of raw text, and the filter that keeps dev and test sentences out of it."""

import re
from collections.abc import Iterator, Sequence

from treestill.corpus.conllu import read_conllu
from treestill.corpus.sentence import Sentence
from treestill.errors import TreestillError
from treestill.features.hashing import normalize_form
from treestill.io.formats import infer_file_kind
from treestill.io.streams import StrPath, get_source_name, is_conllu, normalize_newlines, read_text
from treestill.tokenizer.blocks import iter_text_blocks
from treestill.tokenizer.tokenizer import TextKind, Tokenizer

_NGRAM_WORDS = 10
_MIN_CAPITALIZED_FRACTION = 0.7
_NON_ALPHANUMERIC = re.compile(r"[\W_]+")
_PUNCTUATED_LINE_END = re.compile(r"[^\w\s,-][^\S\n]*\n")
_LINE_INITIAL = re.compile(r"\n[^\S\n]*(\w)")


def check_raw_files(paths: Sequence[StrPath]) -> None:
    """Raise `TreestillError` unless `paths` are all text files or all CoNLL-U files."""
    if len(set(map(is_conllu, paths))) != 1:
        raise TreestillError("`raw` expects text files or CoNLL-U files, one kind at a time", "raw")
    for path in paths:
        if (kind := infer_file_kind(path)) not in ("text", "markdown", "conllu"):
            raise TreestillError(f"{path}: `raw` expects plain text or CoNLL-U, not {kind}", "raw")


def read_raw_sentences(
    path: StrPath, tokenizer: Tokenizer, encoding: str, kind: TextKind = "text"
) -> Iterator[Sentence]:
    """Yield the sentences of a CoNLL-U file, or of a text file of the given `kind`."""
    if not is_conllu(path):
        yield from read_text_sentences(path, tokenizer, encoding, kind)
        return
    for sentence in read_conllu(path, encoding):
        sentence.check_tree()
        yield sentence


def read_text_sentences(
    path: StrPath, tokenizer: Tokenizer, encoding: str, kind: TextKind = "text"
) -> Iterator[Sentence]:
    """Yield the sentences of a text file. A line break ends one unless the text is hard-wrapped."""
    chunks = normalize_newlines(read_text(path, encoding))
    for block in iter_text_blocks(chunks, tokenizer, kind, get_source_name(path)):
        text = block.text if _is_hard_wrapped(block.text) else block.text.replace("\n", "\n\n")
        yield from tokenizer.tokenize_text(text, kind)


def _is_hard_wrapped(text: str) -> bool:
    """Return whether few lines end in punctuation and many start in lower case."""
    initials = _LINE_INITIAL.findall(text)
    punctuated_count = len(_PUNCTUATED_LINE_END.findall(text))
    capitalized_count = sum(map(str.isupper, initials))
    return (
        punctuated_count < len(initials) / 2
        and capitalized_count < len(initials) * _MIN_CAPITALIZED_FRACTION
    )


def normalize_sentence(text: str) -> str:
    """Return a key that is equal for texts that differ only in case, spacing and punctuation."""
    return _NON_ALPHANUMERIC.sub("", normalize_form(text).casefold())


def _iter_ngrams(forms: Sequence[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(forms[start:] for start in range(_NGRAM_WORDS)), strict=False)


class HeldOutFilter:
    """Recognizes dev and test sentences, even if the tokenizer has split or joined them."""

    def __init__(self, sentences: Sequence[Sentence], tokenizer: Tokenizer) -> None:
        retokenized, _ = tokenizer.tokenize_texts([sentence.text for sentence in sentences], "text")
        variants = [*sentences, *retokenized.to_sentences()]
        self._keys = {normalize_sentence(sentence.text) for sentence in variants}
        self._ngrams = {ngram for sentence in variants for ngram in _iter_ngrams(sentence.form)}

    def is_held_out(self, sentence: Sentence, key: str | None = None) -> bool:
        """Return whether `sentence` equals a held-out sentence or shares a long n-gram with one.

        `key` is the result of `normalize_sentence`, if the caller has computed it.
        """
        key = key or normalize_sentence(sentence.text)
        return key in self._keys or not self._ngrams.isdisjoint(_iter_ngrams(sentence.form))
