"""Extraction of the prose of Markdown, with the source offset of every character."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from treestill.arrays import IndexArray

_LINE_ENDING = re.compile(r"\r\n?|\n")
_FRONT_MATTER = re.compile(
    r"\A ?(---|\+\+\+)[ \t]*(?:\r\n?|\n)(?![\r\n]).*?[\r\n](?:\1|\.\.\.)[ \t]*(?=[\r\n]|\Z)",
    re.DOTALL,
)
_FOOTNOTE_LABEL = re.compile(r"(?<![^\r\n])\[\^[^\]\s]{1,99}\]:[ \t]*")
_HTML_TAG = re.compile(r"<(/?)([a-zA-Z][a-zA-Z0-9]*)")
_CODE_TAGS = frozenset("code kbd math pre samp script style svg".split())
_BLOCK_TAGS = frozenset(
    "blockquote caption dd div dt figcaption h1 h2 h3 h4 h5 h6 li p summary td th".split()
)
# What CommonMark leaves as text, but its common extensions treat as markup or as an address.
_NON_PROSE = re.compile(
    r"\[\^[^\]\s]{1,99}\]"  # a footnote reference
    r"|^\[(?:[ xX]|![A-Z]+)\]\s"  # a task list's box, or an alert's label
    r"|\{#[\w-]{1,99}\}$"  # a heading's anchor
    r"|\$\$[^$]{1,9999}\$\$"  # display math
    r"| ?\b(?:https?://|www\.)(?:[^\s()]|\([^\s()]{0,99}\))*(?<![.,;:!?'\"“”’«»\]])",
    re.MULTILINE,
)
_EXTRA_SPACES = re.compile(r"^ +|(?<= ) +", re.MULTILINE)
_PARAGRAPH_BREAK = "\n\n"


class Prose(NamedTuple):
    """Plain text, in which character `i` comes from `starts[i]:ends[i]` of the source."""

    text: str
    starts: IndexArray
    ends: IndexArray


class MarkdownSections(NamedTuple):
    """The offsets at which a document can be cut, and the link labels that it defines."""

    starts: list[int]
    link_labels: frozenset[str]


def extract_prose(markdown: str) -> Prose:
    """Return the text of the paragraphs, headings, list items and table cells of `markdown`.

    Each is a paragraph of the result. Markup, code, images, addresses and front matter are left
    out, and escapes and entities are resolved.

    Args:
        markdown: CommonMark, with GitHub's tables, strikethrough, task lists and footnotes.
    """
    source = _mask_non_markdown(markdown)
    line_starts = _find_line_starts(source)
    environment: dict[str, object] = {}  # The block parser stores link definitions here.
    builder = _ProseBuilder()
    cursor, previous_type = 0, ""
    for token in _get_parser().parse(source, environment):
        if token.type in ("inline", "html_block") and token.map and token.content:
            line_bounds = line_starts[token.map[0] : token.map[1] + 2]
            if previous_type in ("th_open", "td_open"):
                offsets = _locate_cell(token.content, source, max(cursor, line_bounds[0]))
                cursor = offsets[-1] + 1
            else:
                offsets = _locate_lines(token.content, source, line_bounds)
            children = _get_parser().inline.parse(token.content, _get_parser(), environment, [])
            builder.add_paragraph(children, token.content, offsets)
        previous_type = token.type
    return builder.build()


def find_sections(markdown: str) -> MarkdownSections:
    """Find the top-level blocks and list items, which `extract_prose` can process separately."""
    source = _mask_non_markdown(markdown)
    line_starts = _find_line_starts(source)
    definitions: dict[str, object] = {}
    starts = [
        line_starts[token.map[0]]
        for token in _get_parser().parse(source, {"references": definitions})
        # A section that started with a rule would look like front matter.
        if token.map and token.level == (token.type == "list_item_open") and token.type != "hr"
    ]
    return MarkdownSections(starts, frozenset(definitions))


@cache
def _get_parser() -> MarkdownIt:
    """Return a parser whose `parse` finds only blocks, and whose `inline` records positions."""
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    parser.core.ruler.enableOnly(["normalize", "block"])
    parser.inline.ruler.before("text", "record_end", _record_end)
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # the documented way
    return parser


def _record_end(state: StateInline, silent: bool) -> bool:
    """Store where the last token ended: inline tokens have no source map."""
    if state.tokens and not silent:
        state.tokens[-1].meta.setdefault("end", state.pos)
    return False


def _mask_non_markdown(markdown: str) -> str:
    """Blank out what the parser would misread, keeping all offsets."""
    source = markdown.replace("\0", " ")
    if source.startswith("\ufeff"):
        source = " " + source[1:]
    for pattern in (_FRONT_MATTER, _FOOTNOTE_LABEL):
        source = pattern.sub(lambda match: "\n" * len(match[0]), source)
    return source


def _find_line_starts(source: str) -> list[int]:
    return [0, *(match.end() for match in _LINE_ENDING.finditer(source)), len(source)]


def _locate_lines(content: str, source: str, line_bounds: Sequence[int]) -> list[int]:
    """Return the source offset of each character of `content`, whose lines end source lines."""
    offsets: list[int] = []
    for index, line in enumerate(content.split("\n")):
        bounds = line_bounds[index : index + 2]
        start = source.rfind(line.strip(), bounds[0], bounds[-1]) - (len(line) - len(line.lstrip()))
        offsets += range(start, start + len(line) + 1)
    return offsets


def _locate_cell(content: str, source: str, cursor: int) -> list[int]:
    """Return the source offset of each character of a table cell, whose bars were escaped."""
    offsets: list[int] = []
    for part in filter(None, re.split(r"(\|)", content)):
        start = max(source.find(part, cursor), cursor)
        cursor = start + len(part)
        offsets += range(start, cursor)
    return offsets


class _ProseBuilder:
    """Accumulates text and the source span of each of its characters."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._starts: list[int] = []
        self._ends: list[int] = []

    def add_paragraph(self, tokens: Sequence[Token], content: str, offsets: list[int]) -> None:
        """Add the inline `tokens` of `content`, whose characters are at `offsets`."""
        for text, start, end in _iter_text_spans(tokens, content):
            self._parts.append(text)
            if len(text) == end - start:
                self._starts += offsets[start:end]
                self._ends += [offset + 1 for offset in offsets[start:end]]
            else:  # An entity, an escape or white space.
                self._starts += [offsets[start] if end > start else 0] * len(text)
                self._ends += [offsets[end - 1] + 1] * len(text)

    def build(self) -> Prose:
        """Return the text without the remaining non-prose."""
        prose = Prose("".join(self._parts), *np.array([self._starts, self._ends], np.intp))
        for pattern in (_NON_PROSE, _EXTRA_SPACES):
            is_kept = np.ones(len(prose.text), bool)
            for match in pattern.finditer(prose.text):
                is_kept[match.start() : match.end()] = False
            prose = Prose(pattern.sub("", prose.text), prose.starts[is_kept], prose.ends[is_kept])
        return prose


def _iter_text_spans(tokens: Sequence[Token], content: str) -> Iterator[tuple[str, int, int]]:
    """Yield the text of inline `tokens` with its span in `content`. Added space has no span."""
    cursor, is_hidden = 0, False
    for token in tokens:
        if token.type in ("text", "text_special"):
            written = token.markup if token.type == "text_special" else token.content
            start = content.find(written, cursor)
            if start >= 0 and not is_hidden:
                cursor = start + len(written)
                yield token.content, start, cursor
            continue
        cursor = max(cursor, token.meta.get("end", 0))
        if token.markup == "autolink":
            is_hidden = token.type == "link_open"
        elif token.type == "softbreak":
            yield " ", 0, 0
        elif token.type == "hardbreak":
            yield "\n", 0, 0
        elif token.type == "html_inline" and (tag := _HTML_TAG.match(token.content)):
            name = tag[2].lower()
            if name in _CODE_TAGS:
                is_hidden = not tag[1] and not token.content.endswith("/>")
            elif name in _BLOCK_TAGS or name == "br":
                yield "\n" if name == "br" else _PARAGRAPH_BREAK, 0, 0
    yield _PARAGRAPH_BREAK, 0, 0
