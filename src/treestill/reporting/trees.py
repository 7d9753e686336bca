"""Dependency trees as arc diagrams: one layout, rendered as SVG or as terminal text."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from treestill.corpus.misc import BLANK
from treestill.corpus.sentence import Sentence, Word

ArcHighlight = Literal["correct", "incorrect", "match"]

MAX_TEXT_LEVELS = 100
"""Text with arcs grows as words times levels, so a deeper tree is rendered without arcs."""
_MAX_COLUMN_WIDTH = 80

# Control characters would be commands to a terminal, and XML forbids most of them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_UP, _DOWN, _LEFT, _RIGHT = 1, 2, 4, 8
_BOX_CHARACTERS = " │││─╯╮┤─╰╭├─┴┬┼"
"""Indexed by the bit mask of the directions in which lines leave a cell."""

# SVG sizes, in pixels.
_LEVEL_HEIGHT = 24
_LINE_HEIGHT = 18
_CHARACTER_WIDTH = 8.4
_WORD_GAP = 18
_MARGIN = 14
_ARC_STYLES = {
    None: 'stroke="#667085"',
    "correct": 'stroke="#067647" stroke-width="2.5"',
    "incorrect": 'stroke="#d92d20" stroke-width="2.5" stroke-dasharray="5 3"',
    "match": 'stroke="#dc6803" stroke-width="2.5"',
}
_RELATION_STYLE = (
    'font-size="11" fill="#175cd3" stroke="#fff" stroke-width="3" paint-order="stroke"'
)
_FORM_STYLE = 'font-size="15" fill="#101828"'
_UPOS_STYLE = 'font-size="11" fill="#6941c6"'
_LEMMA_STYLE = 'font-size="12" fill="#667085"'
_WORD_LABEL_STYLE = 'font-size="12" font-weight="bold" fill="#b54708"'


class Arc(NamedTuple):
    """An arc between two 0-based word indices. The lowest `level` is 1."""

    dependent: int
    head: int
    level: int


class _SvgFragment(NamedTuple):
    elements: str
    width: float
    height: int


def layout_arcs(sentence: Sentence) -> list[Arc]:
    """Return the non-root arcs, each one level above all shorter arcs that it overlaps."""
    pairs = [(dependent, head - 1) for dependent, head in enumerate(sentence.head) if head > 0]
    gap_levels = np.zeros(len(sentence), np.int32)  # the highest arc between adjacent words
    arcs = []
    for dependent, head in sorted(pairs, key=lambda pair: abs(pair[0] - pair[1])):
        covered = gap_levels[min(dependent, head) : max(dependent, head)]
        covered[:] = level = covered.max(initial=0) + 1
        arcs.append(Arc(dependent, head, int(level)))
    return arcs


def replace_unprintable(text: str) -> str:
    """Replace control characters, directional overrides and surrogates with U+FFFD."""
    return _UNPRINTABLE.sub("\ufffd", text)


def measure_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    if text.isascii():
        return len(text)
    wide_count = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide_count - sum(map(bool, map(unicodedata.combining, text)))


def align_cells(cells: Iterable[str], side: Literal["left", "right"] = "left") -> list[str]:
    """Make `cells` printable and pad them to one width. Very long cells overflow that width."""
    cells = list(map(replace_unprintable, cells))
    widths = list(map(measure_width, cells))
    column_width = min(max(widths, default=0), _MAX_COLUMN_WIDTH)
    paddings = (" " * (column_width - width) for width in widths)
    pairs = zip(cells, paddings, strict=True)
    return [cell + padding if side == "left" else padding + cell for cell, padding in pairs]


def render_text(sentence: Sentence) -> str:
    """Render `sentence` with one word on each line, and its arcs on the left."""
    arcs = layout_arcs(sentence)
    level_count = max((arc.level for arc in arcs), default=0)
    lines = [replace_unprintable(sentence.text)]
    if level_count > MAX_TEXT_LEVELS:
        lines.append(f"(arcs nest over {MAX_TEXT_LEVELS} levels deep; showing HEAD ► ID instead)")
        prefixes = [
            f"{BLANK if word.head is None else word.head:>4} ► {word.id:>4}" for word in sentence
        ]
    else:
        prefixes = _render_text_arcs(sentence, arcs, level_count)
    columns = align_cells(sentence.form), align_cells(sentence.deprel), sentence.words
    for prefix, form, relation, word in zip(prefixes, *columns, strict=True):
        annotation = replace_unprintable(f"{word.upos:5}  {word.lemma}")
        lines.append(f"{prefix} {form}  {relation}  {annotation}")
    return "\n".join(lines) + "\n"


def _render_text_arcs(sentence: Sentence, arcs: Sequence[Arc], level_count: int) -> list[str]:
    width = 2 * level_count + 1
    grid = [[0] * width for _ in range(len(sentence))]
    for dependent, head, level in arcs:
        top, bottom = sorted((dependent, head))
        column = width - 1 - 2 * level
        for row in range(top, bottom + 1):
            grid[row][column] |= _UP * (row > top) | _DOWN * (row < bottom)
        for row in (top, bottom):
            grid[row][column] |= _RIGHT
            for inner_column in range(column + 1, width):
                grid[row][inner_column] |= _LEFT | _RIGHT
    arrowheads = ("►" if head > 0 else "●" if head == 0 else " " for head in sentence.head)
    return [
        "".join(_BOX_CHARACTERS[cell] for cell in cells) + arrowhead
        for cells, arrowhead in zip(grid, arrowheads, strict=True)
    ]


def render_svg(
    sentences: Sentence | Sequence[Sentence],
    highlights: Mapping[int, ArcHighlight] | None = None,
    word_labels: Mapping[int, str] | None = None,
) -> str:
    """Render `sentences` as one SVG image, stacked vertically.

    Args:
        sentences: One sentence or several.
        highlights: The style of some arcs, by the 0-based index of their dependent.
        word_labels: Words to highlight, by index, each with a label to show below it.
    """
    groups, width, height = [], 0.0, 0
    for sentence in [sentences] if isinstance(sentences, Sentence) else sentences:
        fragment = _render_svg_sentence(sentence, highlights or {}, word_labels or {})
        groups.append(f'<g transform="translate(0 {height})">{fragment.elements}</g>')
        width, height = max(width, fragment.width), height + fragment.height
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="tree" width="{width:.0f}" '
        f'height="{height}" viewBox="0 0 {width:.0f} {height}" font-family="sans-serif" '
        f'text-anchor="middle"><rect width="100%" height="100%" fill="#fff"/>'
        f"{''.join(groups)}</svg>"
    )


def _render_svg_text(x: float, y: int, content: str, style: str) -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(replace_unprintable(content))}</text>'


def _measure_svg_word(word: Word, label: str) -> float:
    small_text_width = 0.85 * max(measure_width(word.lemma), len(word.deprel))
    characters = max(measure_width(word.form), measure_width(label), small_text_width, 5)
    return characters * _CHARACTER_WIDTH + _WORD_GAP


def _render_svg_sentence(
    sentence: Sentence, highlights: Mapping[int, ArcHighlight], word_labels: Mapping[int, str]
) -> _SvgFragment:
    arcs = layout_arcs(sentence)
    root_level = max((arc.level for arc in arcs), default=0) + 1
    arcs += [Arc(index, index, root_level) for index, head in enumerate(sentence.head) if head == 0]
    base_y = _MARGIN + root_level * _LEVEL_HEIGHT
    widths = [_measure_svg_word(word, word_labels.get(word.index, "")) for word in sentence]
    ends = accumulate(widths)
    centers = [_MARGIN + end - width / 2 for end, width in zip(ends, widths, strict=True)]
    shapes, texts = [], []  # kept apart so that all text is painted over all shapes

    for dependent, head, level in arcs:
        direction = (dependent > head) - (dependent < head)
        start_x, end_x = centers[head] + direction * (4 + 12 / level), centers[dependent]
        top_y = base_y - level * _LEVEL_HEIGHT
        path = f"M{end_x:.0f} {top_y}"
        if direction:
            radius = 6 * direction
            path = (
                f"M{start_x:.0f} {base_y}V{top_y + 6}q0 -6 {radius} -6"
                f"H{end_x - radius:.0f}q{radius} 0 {radius} 6"
            )
        style = _ARC_STYLES[highlights.get(dependent)]
        shapes.append(f'<path d="{path}V{base_y}m-3 -6l3 6l3 -6" fill="none" {style}/>')
        relation = sentence.deprel[dependent]
        texts.append(_render_svg_text((start_x + end_x) / 2, top_y - 3, relation, _RELATION_STYLE))
    for x, word in zip(centers, sentence, strict=True):
        texts.append(_render_svg_text(x, base_y + _LINE_HEIGHT, word.form, _FORM_STYLE))
        texts.append(_render_svg_text(x, base_y + 2 * _LINE_HEIGHT, word.upos, _UPOS_STYLE))
        texts.append(_render_svg_text(x, base_y + 3 * _LINE_HEIGHT - 2, word.lemma, _LEMMA_STYLE))
    for index, label in word_labels.items():
        x, width = centers[index], widths[index] - 6
        shapes.append(
            f'<rect class="match" x="{x - width / 2:.0f}" y="{base_y + 2}" width="{width:.0f}" '
            f'height="{4 * _LINE_HEIGHT + 2}" rx="5" fill="#fef0c7"/>'
        )
        texts.append(_render_svg_text(x, base_y + 4 * _LINE_HEIGHT - 2, label, _WORD_LABEL_STYLE))
    height = base_y + (4 if word_labels else 3) * _LINE_HEIGHT + _MARGIN
    return _SvgFragment("".join(shapes + texts), sum(widths) + 2 * _MARGIN, height)
