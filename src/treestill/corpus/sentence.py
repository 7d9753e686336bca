"""A sentence as one list per CoNLL-U column, with read-only views of its words and tokens."""

import re
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple, overload

from treestill.corpus.heads import NO_HEAD, find_cycles
from treestill.corpus.misc import BLANK, parse_attributes, parse_spacing, set_attribute
from treestill.corpus.noun_chunks import find_noun_chunks
from treestill.errors import TreestillError

__all__ = [
    "COLUMNS",
    "MAX_WORDS",
    "NO_HEAD",
    "TAG_COLUMNS",
    "Multiword",
    "Sentence",
    "Span",
    "Token",
    "TokenRow",
    "Word",
]

MAX_WORDS = 5000
"""The maximum length of a sentence to parse: arc scores are quadratic in the length."""

TAG_COLUMNS = ("upos", "xpos", "feats")
COLUMNS = ("lemma", *TAG_COLUMNS, "head", "deprel")
"""The columns that a model can predict. Each is a list on `Sentence`, under this name."""

_TOKEN_RANGE = re.compile(r"(?:^|\|)TokenRange=([0-9]{1,18}):([0-9]{1,18})(?:\||$)")
_CONFIDENCE = re.compile(r"(?:^|\|)Confidence=([01](?:\.[0-9]+)?)(?:\||$)")


class Multiword(NamedTuple):
    """A multiword token that spans the words with ids `first` to `last`, inclusive."""

    first: int
    last: int
    form: str
    misc: str = BLANK
    annotation: str = "\t".join(BLANK * 7)
    """The tab-separated columns LEMMA to DEPS of the token's row."""


class TokenRow(NamedTuple):
    """A surface token that spans the words with ids `first` to `last`, inclusive."""

    first: int
    last: int
    form: str
    misc: str


def _join_tokens(rows: Sequence[TokenRow]) -> str:
    return "".join(
        row.form + " " if parse_spacing(row.form, row.misc)[2] else row.form for row in rows
    ).strip()


class Sentence:
    """A sentence with one editable list per CoNLL-U column.

    Iterating yields its `Word`s, and `len` counts them.

    Attributes:
        form: A list of strings, as are `lemma`, `upos`, `xpos`, `feats`, `deprel`, `deps` and
            `misc`. A blank cell is `_`.
        head: Each word's head: its 1-based id, 0 for the root, or -1 if blank.
        comments: The comment lines, including the `#`.
        multiwords: The multiword tokens.
        empty_nodes: For each empty node, the id of the preceding word and the node's row.
        supertag: Tags that one annotator sets for the next; not a CoNLL-U column.
        start: The offset of the sentence, with any `SpacesBefore`, in its source text, or None.
        source: The file name for error messages.
        line: The number of the sentence's first line in `source`, or 0 if unknown.
    """

    __slots__ = (
        *("form", *COLUMNS, "deps", "misc", "supertag"),
        *("comments", "multiwords", "empty_nodes", "start", "source", "line"),
        *("_confidences", "_token_starts", "_token_ends"),
    )

    def __init__(self, form: list[str], misc: list[str] | None = None) -> None:
        """Create a sentence of the words `form`, without annotation."""
        blank = [BLANK] * len(form)
        self.form = form
        self.lemma = blank
        self.upos = blank[:]
        self.xpos = blank[:]
        self.feats = blank[:]
        self.head = [NO_HEAD] * len(form)
        self.deprel = blank[:]
        self.deps = blank[:]
        self.misc = blank[:] if misc is None else misc
        self.supertag: Sequence[str] = ()
        self.comments: list[str] = []
        self.multiwords: Sequence[Multiword] = ()
        self.empty_nodes: Sequence[tuple[int, str]] = ()
        self.start: int | None = None
        self.source = "input"
        self.line = 0
        # None until derived from MISC; then empty if MISC does not have the values.
        self._confidences: list[float] | None = None
        self._token_starts: list[int] | None = None
        self._token_ends: list[int] | None = None

    def __len__(self) -> int:
        return len(self.form)

    def __repr__(self) -> str:
        return f"Sentence({self.text!r})"

    def __iter__(self) -> Iterator[Word]:
        return iter(self.words)

    def _repr_html_(self) -> str:
        from treestill.reporting.trees import render_svg

        return render_svg(self)

    @property
    def words(self) -> list[Word]:
        """The syntactic words, which are the nodes of the tree."""
        return list(map(Word, repeat(self), range(len(self.form))))

    @property
    def root(self) -> Word | None:
        """The word whose head is 0, or None if the sentence is not parsed."""
        return Word(self, self.head.index(0)) if 0 in self.head else None

    @property
    def noun_chunks(self) -> list[Span]:
        """The base noun phrases, in sentence order. They do not overlap."""
        chunks = find_noun_chunks(self.upos, self.head, self.deprel)
        return [Span(self, *chunk) for chunk in chunks]

    @property
    def confidences(self) -> list[float] | None:
        """Each word's confidence, from the parser or from `Confidence` in MISC, or None."""
        if self._confidences is None:
            self._confidences = []
            if self.misc and "Confidence=" in self.misc[0]:
                matches = list(filter(None, map(_CONFIDENCE.search, self.misc)))
                if len(matches) == len(self.misc):
                    self._confidences = [float(match[1]) for match in matches]
        return self._confidences or None

    @confidences.setter
    def confidences(self, confidences: list[float] | None) -> None:
        self._confidences = confidences

    @property
    def confidence(self) -> float | None:
        """The expected fraction of words with the correct head and relation, or None."""
        confidences = self.confidences
        return sum(confidences) / len(confidences) if confidences else None

    @property
    def text(self) -> str:
        """The value of the `# text` comment or, without one, the joined tokens."""
        text = self.comment("text")
        return self.join_tokens() if text is None else text

    def join_tokens(self) -> str:
        """Join the surface tokens, with one space wherever MISC has whitespace."""
        return _join_tokens(self.get_token_rows())

    @property
    def tokens(self) -> list[Token]:
        """The surface tokens, with their offsets if these are known."""
        offsets = self.offsets
        return [
            Token(form, *offsets[first - 1], first, last, misc, self)
            for first, last, form, misc in self.get_token_rows()
        ]

    @property
    def offsets(self) -> Sequence[tuple[int | None, int | None]]:
        """For each word, the start and end of its surface token in the source text."""
        if self._token_starts is None:
            self._derive_offsets()
        if self._token_starts and self._token_ends:
            return list(zip(self._token_starts, self._token_ends, strict=True))
        return [(None, None)] * len(self)

    def _derive_offsets(self) -> None:
        """Compute offsets from `start` and the spacing in MISC, or read them from `TokenRange`."""
        starts: list[int] = []
        ends: list[int] = []
        position = self.start
        for first, last, form, misc in self.get_token_rows():
            if position is not None:
                before, token_text, after = parse_spacing(form, misc)
                start = position + len(before)
                end = start + len(token_text)
                position = end + len(after)
            elif match := _TOKEN_RANGE.search(misc):
                start, end = int(match[1]), int(match[2])
            else:
                starts, ends = [], []
                break
            starts += [start] * (last - first + 1)
            ends += [end] * (last - first + 1)
        self._token_ends = ends
        self._token_starts = starts

    def get_token_rows(self) -> list[TokenRow]:
        """Return the surface tokens: multiword tokens, and the words outside them."""
        ids = range(1, len(self) + 1)
        rows = list(map(TokenRow, ids, ids, self.form, self.misc, strict=True))
        for multiword in reversed(self.multiwords):
            rows[multiword.first - 1 : multiword.last] = [TokenRow(*multiword[:4])]
        return rows

    def comment(self, key: str) -> str | None:
        """Return the value of the comment `# key = value`, "" for `# key`, or None."""
        for comment in self.comments:
            name, _, value = comment[1:].partition("=")
            if name.strip() == key:
                return value.strip()
        return None

    @property
    def starts_paragraph(self) -> bool:
        """Whether the sentence has a `# newpar` or `# newdoc` comment."""
        return any(line[1:].split()[:1] in (["newpar"], ["newdoc"]) for line in self.comments)

    def mark_offsets(self) -> None:
        """Write each surface token's offsets to MISC as `TokenRange`."""
        spans = dict.fromkeys(self.offsets)  # the words of a multiword token share one span
        self.set_token_attribute("TokenRange", [f"{start}:{end}" for start, end in spans])

    def set_token_attribute(self, name: str, values: Sequence[str]) -> None:
        """Set the MISC attribute `name` on the first `len(values)` surface tokens."""
        multiwords = {multiword.first: multiword for multiword in self.multiwords}
        for row, value in zip(self.get_token_rows(), values, strict=False):
            misc = set_attribute(row.misc, name, value)
            if row.first in multiwords:
                multiwords[row.first] = multiwords[row.first]._replace(misc=misc)
            else:
                self.misc[row.first - 1] = misc
        self.multiwords = list(multiwords.values())

    def copy(self, columns: Sequence[str] = COLUMNS) -> Sentence:
        """Return a copy in which the predictable columns other than `columns` are blank."""
        copy = Sentence(self.form[:], self.misc[:])
        for name in (*columns, "deps", "comments", "multiwords", "empty_nodes"):
            setattr(copy, name, getattr(self, name)[:])
        copy.start, copy.source, copy.line = self.start, self.source, self.line
        copy._token_starts, copy._token_ends = self._token_starts, self._token_ends
        return copy

    def build_error(self, message: str, word_id: int = 0) -> TreestillError:
        """Return an error located at the sentence, or at the row of the word `word_id`."""
        if not self.line:
            return TreestillError(f"{self.source}: {message}")
        line = self.line
        if word_id:
            line += len(self.comments) + word_id - 1
            line += sum(multiword.first <= word_id for multiword in self.multiwords)
            line += sum(preceding_id < word_id for preceding_id, _ in self.empty_nodes)
        return TreestillError(f"{self.source}:{line}: {message}")

    def check_length(self) -> None:
        """Raise `TreestillError` if the sentence has more than `MAX_WORDS` words."""
        if len(self) > MAX_WORDS:
            raise self.build_error(f"a sentence of {len(self):,} words; the limit is {MAX_WORDS:,}")

    def check_tree(self) -> None:
        """Raise `TreestillError` if the heads have a cycle or two roots. Blank heads are valid."""
        if self.head.count(0) > 1:
            word_id = self.head.index(0, self.head.index(0) + 1) + 1
            raise self.build_error(f"word {word_id} is a second root", word_id)
        for cycle in find_cycles(self.head):
            raise self.build_error(f"the heads form a cycle through word {cycle[0]}", cycle[0])


class Token(NamedTuple):
    """A surface token: one word, or the words `first` to `last` of a multiword token."""

    form: str
    start: int | None
    end: int | None
    first: int
    last: int
    misc: str
    sentence: Sentence

    def __repr__(self) -> str:
        return f"Token({self.form!r}, start={self.start}, end={self.end})"

    @property
    def words(self) -> list[Word]:
        """The syntactic words of the token."""
        return [Word(self.sentence, index) for index in range(self.first - 1, self.last)]


class Span(Sequence["Word"]):
    """Consecutive words of a sentence with their syntactic head, such as a noun chunk.

    Attributes:
        words: The words, which indexing and iteration also give.
        root: The word that heads the span.
    """

    __slots__ = ("root", "words")

    def __init__(self, sentence: Sentence, start: int, end: int, root: int) -> None:
        """Create a view of the words `start:end`, headed by the word at the index `root`."""
        self.words = [Word(sentence, index) for index in range(start, end)]
        self.root = Word(sentence, root)

    def __len__(self) -> int:
        return len(self.words)

    @overload
    def __getitem__(self, index: int) -> Word: ...
    @overload
    def __getitem__(self, index: slice) -> list[Word]: ...
    def __getitem__(self, index: int | slice) -> Word | list[Word]:
        return self.words[index]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Span({self.text!r})"

    @property
    def text(self) -> str:
        """The words as they are spaced. A multiword token that is cut appears as its words."""
        sentence, first, last = self.root.sentence, self.words[0].id, self.words[-1].id
        rows = [TokenRow(word.id, word.id, word.form, word.misc) for word in self.words]
        for token in reversed(sentence.multiwords):
            if first <= token.first and token.last <= last:
                rows[token.first - first : token.last - first + 1] = [TokenRow(*token[:4])]
        return _join_tokens(rows)

    @property
    def start(self) -> int | None:
        """The offset of the first word in the source text, or None if unknown."""
        return self.words[0].start

    @property
    def end(self) -> int | None:
        """The end offset of the last word in the source text, or None if unknown."""
        return self.words[-1].end


class Word:
    """A read-only view of one row of a sentence. To change a cell, edit the sentence's list."""

    __slots__ = ("index", "sentence")

    def __init__(self, sentence: Sentence, index: int) -> None:
        """Create a view of the word at the 0-based `index` of `sentence`."""
        self.sentence = sentence
        self.index = index

    def __repr__(self) -> str:
        return (
            f"Word({self.id}, {self.form!r}, lemma={self.lemma!r}, upos={self.upos!r}, "
            f"head={self.head}, deprel={self.deprel!r})"
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Word) and (other.sentence, other.id) == (self.sentence, self.id)

    def __hash__(self) -> int:
        return hash((self.sentence, self.index))

    @property
    def id(self) -> int:
        """The 1-based position in the sentence."""
        return self.index + 1

    @property
    def form(self) -> str:
        """The word form."""
        return self.sentence.form[self.index]

    @property
    def lemma(self) -> str:
        """The lemma."""
        return self.sentence.lemma[self.index]

    @property
    def upos(self) -> str:
        """The universal part-of-speech tag."""
        return self.sentence.upos[self.index]

    @property
    def xpos(self) -> str:
        """The treebank-specific part-of-speech tag."""
        return self.sentence.xpos[self.index]

    @property
    def feats(self) -> str:
        """The morphological features, as in CoNLL-U; see `features`."""
        return self.sentence.feats[self.index]

    @property
    def deprel(self) -> str:
        """The dependency relation to the head."""
        return self.sentence.deprel[self.index]

    @property
    def deps(self) -> str:
        """The enhanced dependencies, as in CoNLL-U."""
        return self.sentence.deps[self.index]

    @property
    def misc(self) -> str:
        """The MISC cell, as in CoNLL-U."""
        return self.sentence.misc[self.index]

    @property
    def head(self) -> int | None:
        """The id of the head: 0 for the root, None if blank."""
        head = self.sentence.head[self.index]
        return None if head == NO_HEAD else head

    @property
    def features(self) -> dict[str, str]:
        """The morphological features by name."""
        return parse_attributes(self.feats)

    @property
    def confidence(self) -> float | None:
        """The probability that head and relation are correct; None without `confidence=True`."""
        confidences = self.sentence.confidences
        return confidences[self.index] if confidences else None

    @property
    def parent(self) -> Word | None:
        """The head as a word, or None for the root."""
        head = self.sentence.head[self.index]
        return Word(self.sentence, head - 1) if head > 0 else None

    @property
    def children(self) -> list[Word]:
        """The direct dependents, in sentence order."""
        sentence, word_id = self.sentence, self.id
        return [Word(sentence, i) for i, head in enumerate(sentence.head) if head == word_id]

    @property
    def subtree(self) -> list[Word]:
        """This word and its descendants, in sentence order."""
        children: dict[int, list[int]] = {}
        for word_id, head in enumerate(self.sentence.head, 1):
            children.setdefault(head, []).append(word_id)
        descendants = [self.id]
        for word_id in descendants:
            descendants += children.pop(word_id, ())
        return [Word(self.sentence, word_id - 1) for word_id in sorted(set(descendants))]

    @property
    def token(self) -> Token:
        """The surface token that contains this word."""
        sentence, word_id = self.sentence, self.id
        containing = (m[:4] for m in sentence.multiwords if m.first <= word_id <= m.last)
        first, last, form, misc = next(containing, (word_id, word_id, self.form, self.misc))
        return Token(form, self.start, self.end, first, last, misc, sentence)

    @property
    def start(self) -> int | None:
        """The offset of the word's token in the source text, or None if unknown."""
        sentence = self.sentence
        if sentence._token_starts is None:
            sentence._derive_offsets()
        return sentence._token_starts[self.index] if sentence._token_starts else None

    @property
    def end(self) -> int | None:
        """The end offset of the word's token in the source text, or None if unknown."""
        sentence = self.sentence
        if sentence._token_starts is None:
            sentence._derive_offsets()
        return sentence._token_ends[self.index] if sentence._token_ends else None
