"""Matches and counts for people to read: as terminal text and as HTML."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from treestill.corpus.misc import BLANK, parse_spacing
from treestill.corpus.sentence import Sentence
from treestill.query.counts import CountRow
from treestill.query.match import Match
from treestill.query.request import Edge, Request
from treestill.reporting.pages import render_template
from treestill.reporting.trees import ArcHighlight, align_cells, measure_width, replace_unprintable

_CONTEXT_WIDTH = 30
"""The terminal columns for the text before a match, and the characters after it."""
_ELLIPSIS = "…"
_HIGHLIGHT = "\x1b[1;33m{}\x1b[0m"


class _Segment(NamedTuple):
    """A matched token with the names of its nodes as `label`, or the text between such tokens."""

    text: str
    label: str = ""


class _TreeView(NamedTuple):
    segments: list[_Segment]
    caption: str
    sentence: Sentence
    arcs: dict[int, ArcHighlight]
    labels: dict[int, str]


class _SentenceText:
    """The printable text of a sentence, and the span of each of its tokens."""

    def __init__(self, sentence: Sentence) -> None:
        self.first_word_ids: list[int] = []
        self.spans: list[tuple[int, int]] = []
        pieces, offset = [], 0
        for first, _, form, misc in sentence.get_token_rows():
            self.first_word_ids.append(first)
            self.spans.append((offset, offset + len(form)))
            pieces.append(form + " " if parse_spacing(form, misc)[2] else form)
            offset += len(pieces[-1])
        self.text = replace_unprintable("".join(pieces).removesuffix(" "))

    def split_at_nodes(self, ids: Mapping[str, int]) -> list[_Segment]:
        """Return unmatched and matched segments in turn. The first and last are unmatched."""
        labels = _join_labels(
            (bisect_right(self.first_word_ids, word_id) - 1, node)
            for node, word_id in ids.items()
            if word_id
        )
        segments, offset = [], 0
        for token_index in sorted(labels):
            start, end = self.spans[token_index]
            segments.append(_Segment(self.text[offset:start]))
            segments.append(_Segment(self.text[start:end], labels[token_index]))
            offset = end
        return [*segments, _Segment(self.text[offset:])]


def _join_labels(pairs: Iterable[tuple[int, str]]) -> dict[int, str]:
    labels: dict[int, str] = {}
    for index, node in pairs:
        labels[index] = f"{labels[index]},{node}" if index in labels else node
    return labels


def _split_matches(matches: Iterable[Match]) -> Iterator[tuple[Match, list[_Segment]]]:
    for sentence, sentence_matches in groupby(matches, lambda match: match.sentence):
        text = _SentenceText(sentence)
        for match in sentence_matches:
            yield match, text.split_at_nodes(match.ids)


def render_concordance(matches: Iterable[Match], use_color: bool = False) -> Iterator[str]:
    """Yield a line for each match, aligned at its first word and ending in the sentence id."""
    for match, segments in _split_matches(matches):
        if len(segments) == 1:
            pieces = [segments[0].text]
        else:
            pieces = [_fit_left_context(segments[0].text)]
            for text, label in segments[1:-1]:
                if label:
                    marked = f"[{label} {text}]"
                    pieces.append(_HIGHLIGHT.format(marked) if use_color else marked)
                elif len(text) > 2 * _CONTEXT_WIDTH:
                    pieces += text[:_CONTEXT_WIDTH], _ELLIPSIS, text[-_CONTEXT_WIDTH:]
                else:
                    pieces.append(text)
            right_context = segments[-1].text
            pieces += (
                right_context[:_CONTEXT_WIDTH],
                _ELLIPSIS * (len(right_context) > _CONTEXT_WIDTH),
            )
        yield f"{''.join(pieces)}  ({replace_unprintable(match.sentence_id)})\n"


def _fit_left_context(text: str) -> str:
    """Pad or cut the start of `text` to `_CONTEXT_WIDTH` terminal columns."""
    context = text[-_CONTEXT_WIDTH:]
    if len(text) > _CONTEXT_WIDTH:
        context = _ELLIPSIS + context[1:]
    while (width := measure_width(context)) > _CONTEXT_WIDTH:
        context = _ELLIPSIS + context[2:]
    return " " * (_CONTEXT_WIDTH - width) + context


def _format_cells(row: CountRow) -> list[str]:
    return [
        f"{cell:.2f}"
        if isinstance(cell, float)
        else replace_unprintable(str(BLANK if cell is None else cell))
        for cell in row
    ]


def render_count_text(
    columns: Sequence[str], rows: Sequence[CountRow], key_count: int
) -> Iterator[str]:
    """Yield the lines of a table whose first `key_count` columns are aligned left."""
    table = [_format_cells(tuple(columns)), *map(_format_cells, rows)]
    aligned = [
        align_cells(cells, "left" if index < key_count else "right")
        for index, cells in enumerate(zip(*table, strict=True))
    ]
    return ("  ".join(row) + "\n" for row in zip(*aligned, strict=True))


def render_count_page(
    request: Request, columns: Sequence[str], rows: Sequence[CountRow], key_count: int
) -> Iterator[str]:
    """Yield the pieces of an HTML page with a table of counts."""
    return render_template(
        "search.html",
        title="Counts",
        request=request.text,
        columns=columns,
        rows=map(_format_cells, rows),
        key_count=key_count,
    )


def render_match_page(request: Request, matches: Iterable[Match]) -> Iterator[str]:
    """Yield the pieces of an HTML page that marks each match in its sentence and its tree."""
    views = (_build_tree_view(request, *pair) for pair in _split_matches(matches))
    return render_template(
        "search.html", title="Matches", request=request.text, columns=(), matches=views
    )


def _build_tree_view(request: Request, match: Match, segments: list[_Segment]) -> _TreeView:
    match.sentence.check_length()
    edges = [edge for edge in request.pattern.constraints if isinstance(edge, Edge)]
    arcs: dict[int, ArcHighlight] = {match.ids[edge.nodes[1]] - 1: "match" for edge in edges}
    labels = _join_labels((word_id - 1, node) for node, word_id in match.ids.items() if word_id)
    fields = [
        ("sentence", match.sentence_id),
        ("document", match.document_id),
        *match.metadata.items(),
    ]
    caption = " · ".join(f"{name}: {value}" for name, value in fields if value)
    return _TreeView(segments, replace_unprintable(caption), match.sentence, arcs, labels)
