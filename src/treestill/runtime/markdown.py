"""Tokenization of the prose of Markdown. The Markdown parser is imported on first use."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from treestill.arrays import IndexArray
from treestill.corpus.block import SentenceBlock, compute_boundaries
from treestill.errors import TreestillError
from treestill.tokenizer import blocks
from treestill.tokenizer.blocks import TextBlock, count_lines
from treestill.tokenizer.tokenizer import Tokenizer

MAX_MARKDOWN_CHARACTERS = 10_000_000


def iter_markdown_blocks(chunks: Iterable[str], source: str) -> Iterator[TextBlock]:
    """Yield one Markdown document as sections that can be tokenized independently.

    The whole document is read first, since a link's definition can come anywhere.

    Raises:
        TreestillError: The document has more than `MAX_MARKDOWN_CHARACTERS` characters.
    """
    text = ""
    for chunk in chunks:
        text += chunk
        if len(text) > MAX_MARKDOWN_CHARACTERS:
            raise TreestillError(
                f"{source}: the Markdown document exceeds the limit of "
                f"{MAX_MARKDOWN_CHARACTERS:,} characters; split it into several files"
            )
    if len(text) <= blocks.BLOCK_CHARACTERS:
        yield TextBlock(text, source)
        return

    from treestill.corpus.markdown import find_sections

    section_starts, link_labels = find_sections(text)
    definitions = "".join(f"\n\n[{label}]: #" for label in sorted(link_labels))
    start, line_number = 0, 1
    for end in [*section_starts, len(text)]:
        if end - start >= max(blocks.BLOCK_CHARACTERS, len(definitions)) or end == len(text):
            yield TextBlock(text[start:end] + definitions, source, line_number, start)
            start, line_number = end, line_number + count_lines(text[start:end])


def tokenize_markdown(
    tokenizer: Tokenizer, texts: Sequence[str]
) -> tuple[SentenceBlock, IndexArray]:
    """Tokenize as `Tokenizer.tokenize_texts` does, but only the prose of each Markdown text.

    Token offsets index the Markdown. MISC records the spacing of the prose.
    """
    from treestill.corpus.markdown import extract_prose

    proses = list(map(extract_prose, texts))
    block, boundaries = tokenizer.tokenize_texts([prose.text for prose in proses], "text")
    if len(block) and block.token_starts is not None and block.token_ends is not None:
        prose_starts = compute_boundaries([len(prose.text) for prose in proses])[:-1]
        shifts = prose_starts.repeat(np.diff(block.boundaries[boundaries]))
        source_starts = np.concatenate([prose.starts for prose in proses])
        source_ends = np.concatenate([prose.ends for prose in proses])
        block.token_starts = source_starts[block.token_starts + shifts]
        block.token_ends = source_ends[block.token_ends + shifts - 1]
        block.text_starts = block.token_starts[block.boundaries[:-1]]
    return block, boundaries
