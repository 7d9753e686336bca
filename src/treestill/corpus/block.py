"""Many sentences as flat arrays: the structure that the parse path works on."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, pairwise
from operator import attrgetter

import numpy as np

from treestill.arrays import Float64Array, IndexArray
from treestill.corpus.column import Column
from treestill.corpus.misc import BLANK
from treestill.corpus.sentence import MAX_WORDS, NO_HEAD, Multiword, Sentence

STRING_COLUMNS = ("form", "lemma", "upos", "xpos", "feats", "deprel", "deps", "misc")
"""The attributes that are a `Column` on a block and a list of strings on a `Sentence`."""

_OPTIONAL_WORD_ARRAYS = ("confidences", "token_starts", "token_ends")


def compute_boundaries(lengths: Sequence[int] | IndexArray) -> IndexArray:
    """Return the `len(lengths) + 1` cumulative offsets of consecutive runs, starting at 0."""
    boundaries = np.zeros(len(lengths) + 1, np.intp)
    np.add.accumulate(np.asarray(lengths, np.intp), out=boundaries[1:])
    return boundaries


class SentenceBlock:
    """The words of consecutive sentences, with one flat column per CoNLL-U field.

    To change a column or an array, assign a new one: they may be shared between blocks.
    `len(block)` is the number of sentences, each of which has at least one word.

    Attributes:
        boundaries: Sentence `i` has the words `boundaries[i]:boundaries[i + 1]`.
        form: A `Column`, as are `lemma`, `upos`, `xpos`, `feats`, `deprel`, `deps` and `misc`.
        head: Per word, the CoNLL-U head: 1-based in the sentence, 0 for the root, -1 if blank.
        supertag: A column that one annotator sets for the next, or None.
        confidences: Per word, the probability that head and relation are correct, or None.
        token_starts: Per word, the offset of its surface token in the source text, or None.
            It is -1 for a sentence that has no source text while others have.
        token_ends: Per word, the end offset of its surface token, or None.
        comments: Per sentence, its comment lines, including the `#`.
        multiwords: The multiword tokens, by sentence index, for sentences that have any.
        empty_nodes: Likewise, pairs of the preceding word's id and the empty node's row.
        text_starts: Per sentence, its offset in the source text (with `SpacesBefore`), or None.
        sources: Per sentence, the file name for error messages.
        lines: Per sentence, the number of its first line in that file, or 0 if unknown.
    """

    def __init__(
        self,
        form: Column,
        boundaries: IndexArray,
        misc: Column | None = None,
        comments: list[list[str]] | None = None,
    ) -> None:
        """Create a block without annotation."""
        sentence_count = len(boundaries) - 1
        blank = Column.full(len(form), BLANK)
        self.boundaries = boundaries
        self.form = form
        self.lemma = self.upos = self.xpos = self.feats = self.deprel = self.deps = blank
        self.misc = blank if misc is None else misc
        self.head: IndexArray = np.full(len(form), NO_HEAD, np.intp)
        self.supertag: Column | None = None
        self.confidences: Float64Array | None = None
        self.token_starts: IndexArray | None = None
        self.token_ends: IndexArray | None = None
        self.comments = [[] for _ in range(sentence_count)] if comments is None else comments
        self.multiwords: dict[int, Sequence[Multiword]] = {}
        self.empty_nodes: dict[int, Sequence[tuple[int, str]]] = {}
        self.text_starts: IndexArray | None = None
        self.sources = ["input"] * sentence_count
        self.lines: IndexArray = np.zeros(sentence_count, np.intp)

    def __len__(self) -> int:
        return len(self.boundaries) - 1

    def __repr__(self) -> str:
        return f"SentenceBlock(sentences={len(self)}, words={self.word_count})"

    @property
    def word_count(self) -> int:
        """The number of words in all sentences."""
        return len(self.head)

    @cached_property
    def lengths(self) -> IndexArray:
        """Per sentence, its number of words."""
        return self.boundaries[1:] - self.boundaries[:-1]

    @cached_property
    def sentence_indices(self) -> IndexArray:
        """Per word, the index of its sentence."""
        return np.arange(len(self)).repeat(self.lengths)

    @cached_property
    def positions(self) -> IndexArray:
        """Per word, its 0-based position in its sentence (the CoNLL-U id minus 1)."""
        return np.arange(self.word_count) - self.boundaries[:-1].repeat(self.lengths)

    def get_column(self, name: str) -> Column:
        """Return the string column called `name`."""
        column: Column = getattr(self, name)
        return column

    def get_head_indices(self) -> IndexArray:
        """Return, per word, the index of its head in the block, or -1 for a root or blank head."""
        sentence_starts = self.boundaries[:-1].repeat(self.lengths)
        return np.where(self.head > 0, sentence_starts + self.head - 1, -1)

    def get_word_indices(self, sentence_indices: IndexArray) -> IndexArray:
        """Return the indices of the words of the sentences at `sentence_indices`, in that order."""
        lengths = self.lengths[sentence_indices]
        shifts = self.boundaries[sentence_indices] - (lengths.cumsum() - lengths)
        return np.arange(lengths.sum()) + shifts.repeat(lengths)

    def get_sentence(self, index: int) -> Sentence:
        """Return a copy of the sentence at `index`."""
        return self.select([index]).to_sentences()[0]

    def check_lengths(self) -> None:
        """Raise `TreestillError` if a sentence has more than `MAX_WORDS` words."""
        if self.word_count > MAX_WORDS:
            for index in np.flatnonzero(self.lengths > MAX_WORDS).tolist():
                self.get_sentence(index).check_length()

    def select(self, sentence_indices: Sequence[int] | IndexArray) -> SentenceBlock:
        """Return a new block of the sentences at `sentence_indices`, in that order."""
        selected = np.asarray(sentence_indices, np.intp)
        indices: list[int] = selected.tolist()
        words = self.get_word_indices(selected)
        block = SentenceBlock(
            self.form.take(words),
            compute_boundaries(self.lengths[selected]),
            comments=[self.comments[index][:] for index in indices],
        )
        for name in (*STRING_COLUMNS[1:], "supertag"):
            if (column := getattr(self, name)) is not None:
                setattr(block, name, column.take(words))
        for name in ("head", *_OPTIONAL_WORD_ARRAYS):
            if (array := getattr(self, name)) is not None:
                setattr(block, name, array[words])
        for name in ("multiwords", "empty_nodes"):
            if rows := getattr(self, name):
                pairs = enumerate(indices)
                setattr(block, name, {new: rows[old] for new, old in pairs if old in rows})
        if self.text_starts is not None:
            block.text_starts = self.text_starts[selected]
        block.sources = [self.sources[index] for index in indices]
        block.lines = self.lines[selected]
        return block

    @classmethod
    def concatenate(cls, blocks: Sequence[SentenceBlock]) -> SentenceBlock:
        """Join `blocks` end to end. An optional array is kept only if all blocks have it."""
        blocks = [block for block in blocks if len(block)]
        if len(blocks) < 2:
            return blocks[0] if blocks else cls.from_sentences([])
        joined = cls(
            Column.concatenate(block.form for block in blocks),
            compute_boundaries(np.concatenate([block.lengths for block in blocks])),
            comments=[comments for block in blocks for comments in block.comments],
        )
        for name in (
            *STRING_COLUMNS[1:],
            "supertag",
            "head",
            *_OPTIONAL_WORD_ARRAYS,
            "text_starts",
        ):
            parts = [getattr(block, name) for block in blocks]
            if all(part is not None for part in parts):
                is_column = isinstance(parts[0], Column)
                setattr(joined, name, (Column.concatenate if is_column else np.concatenate)(parts))
        joined.sources = [source for block in blocks for source in block.sources]
        joined.lines = np.concatenate([block.lines for block in blocks])
        offset = 0
        for block in blocks:
            joined.multiwords |= {offset + i: rows for i, rows in block.multiwords.items()}
            joined.empty_nodes |= {offset + i: rows for i, rows in block.empty_nodes.items()}
            offset += len(block)
        return joined

    @classmethod
    def from_sentences(cls, sentences: Sequence[Sentence]) -> SentenceBlock:
        """Copy `sentences` into a block.

        Raises:
            TreestillError: If the columns of a sentence differ in length.
        """
        lengths = [len(sentence.form) for sentence in sentences]

        def flatten(name: str) -> list[str]:
            lists = list(map(attrgetter(name), sentences))
            if list(map(len, lists)) != lengths:
                sentence = next(s for s in sentences if len(getattr(s, name)) != len(s))
                raise sentence.build_error(
                    f"`{name}` has {len(getattr(sentence, name))} cells; expected {len(sentence)}, "
                    "as many as `form`"
                )
            return list(chain.from_iterable(lists))

        block = cls(
            Column.from_cells(flatten("form")),
            compute_boundaries(lengths),
            comments=[sentence.comments[:] for sentence in sentences],
        )
        for name in STRING_COLUMNS[1:]:
            setattr(block, name, Column.from_cells(flatten(name)))
        block.head = np.array(flatten("head"), np.intp)
        block.multiwords = {i: s.multiwords for i, s in enumerate(sentences) if s.multiwords}
        block.empty_nodes = {i: s.empty_nodes for i, s in enumerate(sentences) if s.empty_nodes}
        block.sources = [sentence.source for sentence in sentences]
        block.lines = np.array([sentence.line for sentence in sentences], np.intp)
        if not sentences:
            return block
        if all(sentence.supertag for sentence in sentences):
            block.supertag = Column.from_cells(flatten("supertag"))
        if all(sentence.start is not None for sentence in sentences):
            block.text_starts = np.array([sentence.start for sentence in sentences], np.intp)
        for name in _OPTIONAL_WORD_ARRAYS:
            stored = [getattr(sentence, "_" + name) for sentence in sentences]
            if all(stored) and list(map(len, stored)) == lengths:
                setattr(block, name, np.array(list(chain.from_iterable(stored))))
        return block

    def to_sentences(self) -> list[Sentence]:
        """Return the sentences as independent, editable objects."""
        form, lemma, upos, xpos, feats, deprel, deps, misc = (
            self.get_column(name).cells for name in STRING_COLUMNS
        )
        head = self.head.tolist()
        sentences = []
        create = Sentence.__new__  # `__init__` would fill every column with blanks first
        for (start, end), comments, source, line in zip(
            pairwise(self.boundaries.tolist()),
            self.comments,
            self.sources,
            self.lines.tolist(),
            strict=True,
        ):
            words = slice(start, end)
            sentence = create(Sentence)
            sentence.form = form[words]
            sentence.lemma = lemma[words]
            sentence.upos = upos[words]
            sentence.xpos = xpos[words]
            sentence.feats = feats[words]
            sentence.head = head[words]
            sentence.deprel = deprel[words]
            sentence.deps = deps[words]
            sentence.misc = misc[words]
            sentence.comments = comments[:]
            sentence.source = source
            sentence.line = line
            sentence.multiwords = sentence.empty_nodes = sentence.supertag = ()
            sentence.start = sentence._confidences = None
            sentence._token_starts = sentence._token_ends = None
            sentences.append(sentence)
        for index, multiwords in self.multiwords.items():
            sentences[index].multiwords = list(multiwords)
        for index, empty_nodes in self.empty_nodes.items():
            sentences[index].empty_nodes = list(empty_nodes)
        if self.text_starts is not None:
            for sentence, start in zip(sentences, self.text_starts.tolist(), strict=True):
                sentence.start = start
        if self.supertag is not None:
            self.copy_columns_to(sentences, ["supertag"])
        for name in _OPTIONAL_WORD_ARRAYS:
            if (array := getattr(self, name)) is not None:
                self._distribute(array.tolist(), sentences, "_" + name)
        if self.text_starts is None and self.token_starts is not None:
            for index in np.flatnonzero(self.token_starts[self.boundaries[:-1]] < 0).tolist():
                sentences[index]._token_starts = sentences[index]._token_ends = None
        return sentences

    def copy_columns_to(self, sentences: Sequence[Sentence], names: Iterable[str]) -> None:
        """Overwrite the per-word attributes `names` of the `sentences` that the block holds."""
        for name in names:
            column = getattr(self, name)
            cells = column.cells if isinstance(column, Column) else column.tolist()
            self._distribute(cells, sentences, name)

    def _distribute(
        self, cells: Sequence[object], sentences: Sequence[Sentence], name: str
    ) -> None:
        spans = pairwise(self.boundaries.tolist())
        for sentence, (start, end) in zip(sentences, spans, strict=True):
            setattr(sentence, name, cells[start:end])
