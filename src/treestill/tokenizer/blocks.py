"""Cutting a stream of text into blocks that can be tokenized independently."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from treestill.corpus.conllu import MAX_SENTENCE_CHARACTERS
from treestill.errors import TreestillError
from treestill.tokenizer.atoms import (
    GAP,
    GRAPHEME,
    LINE_BREAK,
    compile_lazily,
    count_lines,
    skip_gap,
)
from treestill.tokenizer.tokenizer import RUNNING_TEXT_KINDS, TextKind, Tokenizer, ends_paragraph

__all__ = ["BLOCK_CHARACTERS", "TextBlock", "count_lines", "iter_text_blocks"]

BLOCK_CHARACTERS = 1 << 18
_INITIAL_WINDOW = 3000
_MAX_CUT_ATTEMPTS = 12


class TextBlock(NamedTuple):
    """A part of a text, with the line number and character offset at which it starts."""

    text: str
    source: str
    line: int = 1
    offset: int = 0
    new_paragraph: bool = True


class _SentenceTooLongError(Exception):
    """The buffer starts with more than `MAX_SENTENCE_CHARACTERS` that cannot be cut."""


def iter_text_blocks(
    pieces: Iterable[str],
    tokenizer: Tokenizer,
    kind: TextKind,
    source: str,
    block_characters: int | None = None,
) -> Iterator[TextBlock]:
    """Yield the concatenated `pieces` as blocks that each start where a sentence starts.

    The blocks do not depend on how the text is divided into `pieces`. White space stays with the
    preceding token, so a block can be longer than `block_characters` (default: `BLOCK_CHARACTERS`).

    Raises:
        TreestillError: A line of the kinds `lines` and `tokens`, or one grapheme cluster, has more
            than `MAX_SENTENCE_CHARACTERS` characters.
    """
    size = block_characters or BLOCK_CHARACTERS
    block = TextBlock("", source)
    remaining_pieces = iter(pieces)
    text, is_exhausted = "", False
    while not is_exhausted:
        # Doubling keeps the total time linear while no cut is found.
        text, is_exhausted = _extend(text, remaining_pieces, max(2 * len(text), size))
        start = 0
        try:
            while (end := _find_block_end(text, start, size, tokenizer, kind)) is not None:
                block = block._replace(text=text[start:end])
                yield block
                block, start = _start_next_block(block, kind), end
        except _SentenceTooLongError:
            line = block.line + count_lines(text[start : skip_gap(text, start)])
            raise TreestillError(
                f"{source}:{line}: no sentence ends within {MAX_SENTENCE_CHARACTERS:,} characters"
            ) from None
        text = text[start:]
    yield block._replace(text=text)


def _extend(text: str, pieces: Iterator[str], length: int) -> tuple[str, bool]:
    """Append `pieces` to `text` until it exceeds `length`; also return whether they ran out."""
    parts, total = [text], len(text)
    for piece in pieces:
        parts.append(piece)
        total += len(piece)
        if total > length:
            return "".join(parts), False
    return "".join(parts), True


def _start_next_block(block: TextBlock, kind: TextKind) -> TextBlock:
    text = block.text
    gap = text[_find_trailing_gap(text) :]
    return TextBlock(
        "",
        block.source,
        line=block.line + count_lines(text),
        offset=block.offset + len(text),
        new_paragraph=ends_paragraph(gap, kind),
    )


def _find_trailing_gap(text: str) -> int:
    """Return the index after the last visible character of `text`, or 0 if it has none."""
    for end in range(len(text), 0, -_INITIAL_WINDOW):
        window = text[max(end - _INITIAL_WINDOW, 0) : end]
        if (gap_length := skip_gap(window[::-1])) < len(window):
            return end - gap_length
    return 0


def _find_block_end(
    text: str, start: int, size: int, tokenizer: Tokenizer, kind: TextKind
) -> int | None:
    """Return the end of the block that begins at `start`, or None if more text must follow."""
    first = skip_gap(text, start)
    window_end = max(start + size, first + size // 2)
    if len(text) <= window_end:
        return None
    window = text[first:window_end]
    is_running_text = kind in RUNNING_TEXT_KINDS
    cut = (
        _find_late_sentence(window, tokenizer, kind) if is_running_text else _find_last_line(window)
    )
    if cut:
        return first + cut
    # The window ends in a gap, or has one line or one grapheme cluster: cut after the next gap.
    if is_running_text:
        end = first + _find_trailing_gap(window)
        if end == window_end:
            end = next(compile_lazily(GRAPHEME).finditer(text, first)).end()
    else:
        line_break = LINE_BREAK.search(text, first)
        end = line_break.start() if line_break else len(text)
    if end - first > MAX_SENTENCE_CHARACTERS:
        raise _SentenceTooLongError
    end = skip_gap(text, end)
    return end if end < len(text) else None


def _find_last_line(text: str) -> int:
    """Return the index of the first visible character of the last line that has one."""
    end = _find_trailing_gap(text)
    line_break = max(text.rfind("\n", 0, end), text.rfind("\r", 0, end))
    return skip_gap(text, line_break) if line_break > 0 else 0


class _Starts(NamedTuple):
    """The offsets at which a text's sentences and words start."""

    sentences: list[int]
    words: list[int]


def _find_starts(text: str, tokenizer: Tokenizer, kind: TextKind, offset: int = 0) -> _Starts:
    block = tokenizer.tokenize_block(text, kind, offset)
    assert block.token_starts is not None
    return _Starts(block.token_starts[block.boundaries[:-1]].tolist(), block.token_starts.tolist())


def _choose_neutral_cut(text: str, starts: _Starts, tokenizer: Tokenizer, kind: TextKind) -> int:
    """Return a sentence start near the middle, if possible one at which a cut changes nothing.

    Decisions depend on the neighbouring words and lines, some of which a cut hides.
    """
    inner_starts = starts.sentences[1:-1] or starts.sentences[1:]
    cuts = sorted(inner_starts, key=lambda start: abs(start - 0.55 * len(text)))
    for cut in cuts[:_MAX_CUT_ATTEMPTS]:
        before = _find_starts(text[:cut], tokenizer, kind)
        after = _find_starts(text[cut:], tokenizer, kind, offset=cut)
        if _Starts(before.sentences + after.sentences, before.words + after.words) == starts:
            return cut
    return cuts[0]


def _find_late_sentence(text: str, tokenizer: Tokenizer, kind: TextKind) -> int:
    """Return the start of a late sentence or, failing that, of the last chunk or grapheme."""
    window_length = _INITIAL_WINDOW
    while True:
        offset = max(len(text) - window_length, 0)
        window = text[offset:]
        starts = _find_starts(window, tokenizer, kind)
        # The window can truncate its first and last sentences, whose ends are then unreliable.
        if len(starts.sentences) > 3 or (not offset and len(starts.sentences) > 1):
            return offset + _choose_neutral_cut(window, starts, tokenizer, kind)
        if not offset:
            break
        window_length *= 8
    if _find_trailing_gap(text) < len(text):
        return 0
    chunk_starts = [gap.end() for gap in GAP.finditer(text)]
    characters = compile_lazily(GRAPHEME).finditer(text)
    return max(chunk_starts or (character.start() for character in characters))
