"""UDPipe's input formats and tokenizer options."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

from treestill.arrays import IndexArray
from treestill.corpus.block import SentenceBlock, compute_boundaries
from treestill.corpus.column import Column
from treestill.corpus.conllu import build_comments, iter_conllu_blocks
from treestill.corpus.misc import BLANK
from treestill.corpus.sentence import MAX_WORDS
from treestill.errors import TreestillError
from treestill.runtime.model import Model
from treestill.runtime.parser import Parser
from treestill.runtime.postprocessing import mark_offsets
from treestill.server.scheduler import STEP_CHARACTERS
from treestill.server.spacing import expand_unicode_escapes
from treestill.tokenizer.blocks import TextBlock, count_lines, iter_text_blocks
from treestill.tokenizer.data import TokenizerData
from treestill.tokenizer.tokenizer import TextKind

MAX_LINE_CHARACTERS = 100_000
"""The longest line that is one sentence. It is checked before the line is tokenized."""
SOURCE_NAME = "data"

_MIN_CONLLU_ROW_CHARACTERS = 20
_LINE_BREAK = re.compile(r"\r\n|[\r\n]")
_LONG_LINE = re.compile(rf"(?<![^\r\n])[^\r\n]{{{MAX_LINE_CHARACTERS + 1}}}")
_BYTE_ORDER_MARK = re.compile(r"\A\ufeff(?![ \t])")  # before a space it is a word, as in UDPipe
_HORIZONTAL_WORD = re.compile(r"[^ \t]+")
# Each matches just after a sentence's last line, so blank lines stay with the next sentence.
_HORIZONTAL_SENTENCE_END = re.compile(r"[^ \t\r\n][ \t]*+(?:\r\n|[\r\n])")
_VERTICAL_SENTENCE_END = re.compile(r"[^ \t\r\n](?:[ \t]*+(?>\r\n|[\r\n])){2}")


def parse_option_names(options: str) -> frozenset[str]:
    """Return the names in `name;name=value`. Values are ignored: in UDPipe they can name files."""
    return frozenset(option.partition("=")[0] for option in options.split(";", 100))


class InputFormat(ABC):
    """Reads the parameter `data`."""

    def estimate_size(self, data: str) -> int:
        """Return the length of a running text that could have as many words as `data`."""
        return len(data)

    @abstractmethod
    def split(self, data: str) -> Iterator[TextBlock]:
        """Cut `data` between sentences, into pieces of about one step."""

    @abstractmethod
    def read(self, pieces: Sequence[TextBlock]) -> tuple[SentenceBlock, IndexArray]:
        """Return the sentences of `pieces`, and the boundaries of each piece's sentences."""

    def add_comments(self, block: SentenceBlock, sentence_ids: Sequence[int]) -> None:
        """Add `# newdoc` and `# sent_id`, given each sentence's number in its request."""
        block.comments = [
            build_comments(comments, sentence_id, ["# newdoc"] if sentence_id == 1 else [])
            for comments, sentence_id in zip(block.comments, sentence_ids, strict=True)
        ]


@dataclass(frozen=True)
class TextFormat(InputFormat):
    """Raw text, with the options `presegmented`, `ranges` and `normalized_spaces`."""

    parser: Parser
    options: frozenset[str]

    @property
    def _kind(self) -> TextKind:
        return "lines" if "presegmented" in self.options else "text"

    def split(self, data: str) -> Iterator[TextBlock]:
        """Cut `data` between sentences, into pieces of about one step."""
        if self._kind == "lines":
            _check_line_lengths(data)
        tokenizer = self.parser.tokenizer
        return iter_text_blocks(
            [data], tokenizer, self._kind, SOURCE_NAME, block_characters=STEP_CHARACTERS
        )

    def read(self, pieces: Sequence[TextBlock]) -> tuple[SentenceBlock, IndexArray]:
        """Tokenize `pieces`, and record their spacing as UDPipe does."""
        block, boundaries = self.parser.read_blocks(pieces, self._kind)
        convert = _remove_spaces if "normalized_spaces" in self.options else expand_unicode_escapes
        block.misc = block.misc.map_strings(convert)
        for index, multiwords in block.multiwords.items():
            if any("Spaces" in token.misc for token in multiwords):
                block.multiwords[index] = [m._replace(misc=convert(m.misc)) for m in multiwords]
        if "ranges" in self.options:
            mark_offsets(block)
        return block, boundaries


def _remove_spaces(misc: str) -> str:
    return "|".join(pair for pair in misc.split("|") if not pair.startswith("Spaces")) or BLANK


def _check_line_lengths(data: str) -> None:
    if line := _LONG_LINE.search(data):
        raise TreestillError(
            f"{SOURCE_NAME}:{count_lines(data[: line.start()]) + 1}: the line is one sentence, "
            f"and exceeds the limit of {MAX_LINE_CHARACTERS:,} characters"
        )


@dataclass(frozen=True)
class ConlluFormat(InputFormat):
    """CoNLL-U, whose comments pass through."""

    parser: Parser

    def estimate_size(self, data: str) -> int:
        """Return the largest number of rows that `data` can have."""
        return len(data) // _MIN_CONLLU_ROW_CHARACTERS

    def split(self, data: str) -> Iterator[TextBlock]:
        """Cut `data` between sentences, into pieces of about one step."""
        size = STEP_CHARACTERS * _MIN_CONLLU_ROW_CHARACTERS // 2
        slices = (data[start : start + size] for start in range(0, len(data), size))
        for text, line in iter_conllu_blocks(slices, SOURCE_NAME, size):
            yield TextBlock(text, SOURCE_NAME, line)

    def read(self, pieces: Sequence[TextBlock]) -> tuple[SentenceBlock, IndexArray]:
        """Return the sentences of `pieces`, and the boundaries of each piece's sentences."""
        return self.parser.read_blocks(pieces, "conllu")

    def add_comments(self, block: SentenceBlock, sentence_ids: Sequence[int]) -> None:
        """Leave the comments as they are."""


@dataclass(frozen=True)
class WordListFormat(InputFormat):
    """`horizontal` (a sentence a line) or `vertical` (a word a line).

    Only spaces, tabs and line breaks separate words, so clients can pair the output's words with
    their own by position.
    """

    is_vertical: bool

    def split(self, data: str) -> Iterator[TextBlock]:
        """Cut `data` between sentences, into pieces of about one step."""
        _check_line_lengths(data)
        sentence_end = _VERTICAL_SENTENCE_END if self.is_vertical else _HORIZONTAL_SENTENCE_END
        start, line = 0, 1
        while start < len(data):
            match = sentence_end.search(data, start + STEP_CHARACTERS)
            text = data[start : match.end() if match else None]
            yield TextBlock(text, SOURCE_NAME, line, new_paragraph=not start)
            start, line = start + len(text), line + count_lines(text)

    def read(self, pieces: Sequence[TextBlock]) -> tuple[SentenceBlock, IndexArray]:
        """Return the sentences of `pieces`, and the boundaries of each piece's sentences."""
        sentences_by_piece = [list(self._iter_sentences(piece)) for piece in pieces]
        sentences = list(chain.from_iterable(sentences_by_piece))
        block = SentenceBlock(
            Column.from_cells([form for forms, _ in sentences for form in forms]),
            compute_boundaries([len(forms) for forms, _ in sentences]),
            comments=[
                ["# newpar"] if starts_paragraph else [] for _, starts_paragraph in sentences
            ],
        )
        return block, compute_boundaries(list(map(len, sentences_by_piece)))

    def add_comments(self, block: SentenceBlock, sentence_ids: Sequence[int]) -> None:
        """Add `# newdoc` and `# sent_id`. These formats have no `# text` to put last."""
        for comments, sentence_id in zip(block.comments, sentence_ids, strict=True):
            if sentence_id == 1:
                comments.insert(0, "# newdoc")
            comments.append(f"# sent_id = {sentence_id}")

    def _iter_sentences(self, piece: TextBlock) -> Iterator[tuple[list[str], bool]]:
        """Yield each sentence's words, and whether it starts a paragraph."""
        forms: list[str] = []
        starts_paragraph = piece.new_paragraph
        text = _BYTE_ORDER_MARK.sub("", piece.text, 1) if piece.line == 1 else piece.text
        for line_number, line in enumerate([*_LINE_BREAK.split(text), ""], piece.line):
            words = self._split_line(line)
            forms += words
            if len(forms) > MAX_WORDS:
                raise TreestillError(
                    f"{piece.source}:{line_number}: the sentence exceeds the limit of "
                    f"{MAX_WORDS:,} words"
                )
            if forms and not (self.is_vertical and words):
                yield forms, starts_paragraph
                forms, starts_paragraph = [], False
            elif not words:
                starts_paragraph = True

    def _split_line(self, line: str) -> list[str]:
        if self.is_vertical:
            word = line.lstrip(" \t").partition("\t")[0].rstrip(" ")
            return [word] if word else []
        return [word.replace("\u00a0", " ") for word in _HORIZONTAL_WORD.findall(line)]


@cache
def _create_generic_tokenizer() -> Parser:
    return Parser(Model(TokenizerData(), []))


def select_input_format(parser: Parser, description: str) -> InputFormat:
    """Return the format for the parameter `input`, which is `NAME` or `NAME=OPTIONS`."""
    name, _, options = description.partition("=")
    if name == "conllu":
        return ConlluFormat(parser)
    if name in ("horizontal", "vertical"):
        return WordListFormat(is_vertical=name == "vertical")
    if name == "generic_tokenizer":
        return TextFormat(_create_generic_tokenizer(), parse_option_names(options))
    raise TreestillError(
        f"`input` is {name!r:.50}; expected conllu, horizontal, vertical or generic_tokenizer"
    )
