"""Conversion of a parser's input (text, CoNLL-U or lists of words) into one block."""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from treestill.arrays import IndexArray
from treestill.corpus.block import SentenceBlock, compute_boundaries
from treestill.corpus.column import Column
from treestill.corpus.conllu import build_comments, parse_conllu_block
from treestill.corpus.sentence import MAX_WORDS
from treestill.errors import TreestillError
from treestill.runtime.markdown import iter_markdown_blocks, tokenize_markdown
from treestill.runtime.options import InputKind
from treestill.tokenizer.atoms import GAP
from treestill.tokenizer.blocks import BLOCK_CHARACTERS, TextBlock, count_lines, iter_text_blocks
from treestill.tokenizer.tokenizer import Tokenizer

Text = str | Sequence[str] | Sequence[Sequence[str]]
"""A string, a list of the words of one sentence, or a list of such lists."""

_SOURCE = "input"


def read_text_blocks(
    tokenizer: Tokenizer, text_blocks: Sequence[TextBlock], kind: InputKind
) -> tuple[SentenceBlock, IndexArray]:
    """Return the sentences of all `text_blocks`, and the sentence boundaries between these.

    Raises:
        TreestillError: If CoNLL-U is invalid, or a sentence has more than `MAX_WORDS` words.
    """
    if kind == "conllu":
        blocks = [parse_conllu_block(part.text, part.source, part.line) for part in text_blocks]
        block = SentenceBlock.concatenate(blocks)
        block.check_lengths()
        return block, compute_boundaries(list(map(len, blocks)))

    texts = [part.text for part in text_blocks]
    if kind == "markdown":
        block, boundaries = tokenize_markdown(tokenizer, texts)
    else:
        block, boundaries = tokenizer.tokenize_texts(texts, kind)
    if block.word_count > MAX_WORDS:
        _check_tokenized_lengths(block, boundaries, text_blocks)
    if any(part.offset or not part.new_paragraph for part in text_blocks):
        _continue_documents(block, boundaries, text_blocks)
    return block, boundaries


def _check_tokenized_lengths(
    block: SentenceBlock, boundaries: IndexArray, text_blocks: Sequence[TextBlock]
) -> None:
    for index in np.flatnonzero(block.lengths > MAX_WORDS).tolist():
        part = text_blocks[int(boundaries.searchsorted(index, "right")) - 1]
        sentence = block.get_sentence(index)
        sentence.source = part.source
        sentence.line = part.line + count_lines(part.text[: sentence.words[0].start])
        sentence.check_length()


def _continue_documents(
    block: SentenceBlock, boundaries: IndexArray, text_blocks: Sequence[TextBlock]
) -> None:
    """Correct offsets and `# newpar` for text blocks that start inside their documents."""
    if block.text_starts is None or block.token_starts is None or block.token_ends is None:
        return
    sentence_offsets = np.array([part.offset for part in text_blocks]).repeat(np.diff(boundaries))
    word_offsets = sentence_offsets.repeat(block.lengths)
    block.text_starts = block.text_starts + sentence_offsets
    block.token_starts = block.token_starts + word_offsets
    block.token_ends = block.token_ends + word_offsets
    for part, (start, end) in zip(text_blocks, pairwise(boundaries.tolist()), strict=True):
        if start < end and not part.new_paragraph:
            block.comments[start].remove("# newpar")


def read_texts(
    tokenizer: Tokenizer, texts: Sequence[Text], kind: InputKind
) -> tuple[SentenceBlock, IndexArray]:
    """Return the sentences of all `texts`, and the sentence boundaries between the texts.

    Unless it is CoNLL-U, each text gets `# newdoc`, and its sentences ids that count from 1.
    """
    strings = [text for text in texts if isinstance(text, str)]
    if len(strings) == len(texts):
        return _read_strings(tokenizer, strings, kind)
    word_lists = [_to_word_lists(text) for text in texts if not isinstance(text, str)]
    block, boundaries = _read_word_lists(word_lists)
    if not strings:
        return block, boundaries

    string_block, string_boundaries = _read_strings(tokenizer, strings, kind)
    if string_block.token_starts is not None:  # -1 is an unknown offset
        block.token_starts = block.token_ends = np.full(block.word_count, -1)
    ranges = {
        False: pairwise(boundaries.tolist()),
        True: pairwise((string_boundaries + len(block)).tolist()),
    }
    selections = [range(*next(ranges[isinstance(text, str)])) for text in texts]
    merged = SentenceBlock.concatenate([block, string_block])
    return (
        merged.select(list(chain.from_iterable(selections))),
        compute_boundaries(list(map(len, selections))),
    )


def _read_strings(
    tokenizer: Tokenizer, texts: Sequence[str], kind: InputKind
) -> tuple[SentenceBlock, IndexArray]:
    if kind == "conllu":
        return read_text_blocks(tokenizer, [TextBlock(text, _SOURCE) for text in texts], kind)
    # A long text is cut as a file would be, so that both give the same result.
    text_blocks: list[TextBlock] = []
    first_blocks = [0]
    for text in texts:
        if len(text) <= BLOCK_CHARACTERS:
            text_blocks.append(TextBlock(text, _SOURCE))
        elif kind == "markdown":
            text_blocks += iter_markdown_blocks([text], _SOURCE)
        else:
            text_blocks += iter_text_blocks([text], tokenizer, kind, _SOURCE)
        first_blocks.append(len(text_blocks))
    block, boundaries = read_text_blocks(tokenizer, text_blocks, kind)
    if len(text_blocks) > len(texts):
        boundaries = boundaries[first_blocks]
    _number_sentences(block, boundaries)
    return block, boundaries


def _number_sentences(block: SentenceBlock, boundaries: IndexArray) -> None:
    comments = block.comments
    for start, end in pairwise(boundaries.tolist()):
        for index in range(start, end):
            document_comments = ("# newdoc",) if index == start else ()
            comments[index] = build_comments(comments[index], index - start + 1, document_comments)


def _to_word_lists(text: object) -> list[list[str]]:
    """Validate a text that is not a string, and return its non-empty sentences."""
    if not isinstance(text, list):
        hint = "; for (text, context) pairs, use `pipe` with `as_tuples=True`"
        raise TypeError(
            f"a text must be a string or a list of words, not {type(text).__name__} "
            f"{text!r:.60}{hint if isinstance(text, tuple) else ''}"
        )
    sentences = [text] if text and isinstance(text[0], str) else text
    for forms in sentences:
        if not (isinstance(forms, list) and all(isinstance(form, str) for form in forms)):
            raise TypeError(
                f"expected a list of words or a list of lists of words, found {forms!r:.60}"
            )
        for index, form in enumerate(forms):
            if not (form.isalnum() or _is_valid_form(form)):
                raise TreestillError(
                    f"invalid form {form!r:.60} at index {index}: expected a non-empty string "
                    "with only single internal spaces"
                )
    return list(filter(None, sentences))


def _is_valid_form(form: str) -> bool:
    parts = GAP.split(form)
    return all(parts) and all(gap == " " for gap in parts[1::2])


def _read_word_lists(texts: Sequence[list[list[str]]]) -> tuple[SentenceBlock, IndexArray]:
    sentences = list(chain.from_iterable(texts))
    block = SentenceBlock(
        Column.from_cells(list(chain.from_iterable(sentences))),
        compute_boundaries(list(map(len, sentences))),
        comments=[["# text = " + " ".join(forms)] for forms in sentences],
    )
    block.check_lengths()
    boundaries = compute_boundaries(list(map(len, texts)))
    _number_sentences(block, boundaries)
    return block, boundaries
