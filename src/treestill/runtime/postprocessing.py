"""The steps around a model's annotators: checks of kept cells, stale annotation, and MISC."""

import re
from collections.abc import Collection

import numpy as np

from treestill.arrays import BoolArray, IndexArray
from treestill.corpus.block import SentenceBlock
from treestill.corpus.column import Column, to_object_array
from treestill.corpus.misc import BLANK, remove_attributes, set_attribute, set_column_attribute
from treestill.corpus.sentence import NO_HEAD
from treestill.decoding.predictions import find_annotated_cells
from treestill.encoding.lemmas import COMPOUND_SEPARATOR, remove_compound_separators
from treestill.encoding.soft_targets import SOFT_TARGET_ATTRIBUTES
from treestill.errors import TreestillError

_TREE_ATTRIBUTES = ("Confidence", *SOFT_TARGET_ATTRIBUTES.values())
"""The MISC attributes that describe one particular tree."""
_TREE_ATTRIBUTE = re.compile("|".join(_TREE_ATTRIBUTES))
_CONFIDENCE_COMMENT = re.compile(r"#\s*confidence\s*=")
_PERCENTS = to_object_array([f"{percent / 100:.2f}" for percent in range(101)])


def check_kept_cells(block: SentenceBlock, keep: Collection[str]) -> None:
    """Raise `TreestillError` if no tree can have the kept heads and relations."""
    if "head" in keep:
        for sentence in block.to_sentences():
            sentence.check_tree()
    if "deprel" in keep:
        heads = block.head if "head" in keep else NO_HEAD
        roots = np.flatnonzero((heads == 0) | ((heads == NO_HEAD) & block.deprel.equals("root")))
        for word in roots[1:][np.diff(block.sentence_indices[roots]) == 0].tolist():
            word_id = int(block.positions[word]) + 1
            sentence = block.get_sentence(block.sentence_indices[word])
            raise sentence.build_error(f"word {word_id} is a second root", word_id)


def remove_stale_annotation(block: SentenceBlock, keep: Collection[str]) -> None:
    """Remove what describes the trees that a parse is about to replace.

    That is the enhanced graph (DEPS with its empty nodes), confidences and soft targets. A
    sentence whose heads and relations are all kept is unchanged.
    """
    is_replaced = np.ones(len(block), bool)
    if "head" in keep and "deprel" in keep:
        is_kept = find_annotated_cells(block, "head") & find_annotated_cells(block, "deprel")
        is_replaced = _find_sentences_with(block, ~is_kept)
    is_stale = is_replaced.repeat(block.lengths)
    block.confidences = None

    has_stale_deps = is_stale & ~block.deps.equals(BLANK)
    if has_stale_deps.any():
        had_graph = _find_sentences_with(block, has_stale_deps)
        block.deps = block.deps.replace(is_stale, Column.full(int(is_stale.sum()), BLANK))
        block.empty_nodes = {
            index: rows for index, rows in block.empty_nodes.items() if not had_graph[index]
        }
    if _TREE_ATTRIBUTE.search("".join(block.misc.values.tolist())):
        cleaned = block.misc.map_strings(lambda misc: remove_attributes(misc, _TREE_ATTRIBUTES))
        block.misc = block.misc.replace(is_stale, cleaned.take(np.flatnonzero(is_stale)))
    block.comments = [
        _remove_confidence_comment(comments) if is_stale_sentence else comments
        for comments, is_stale_sentence in zip(block.comments, is_replaced.tolist(), strict=True)
    ]


def _find_sentences_with(block: SentenceBlock, word_mask: BoolArray) -> BoolArray:
    sentence_mask: BoolArray = np.logical_or.reduceat(word_mask, block.boundaries[:-1])
    return sentence_mask


def _remove_confidence_comment(comments: list[str]) -> list[str]:
    return [comment for comment in comments if not _CONFIDENCE_COMMENT.match(comment)]


def build_plain_lemmas(block: SentenceBlock) -> Column:
    """Return the lemmas of `block` without compound separators."""
    words = np.flatnonzero([COMPOUND_SEPARATOR in lemma for lemma in block.lemma.cells])
    columns = (column.take(words).cells for column in (block.form, block.lemma, block.upos))
    return block.lemma.replace(words, list(map(remove_compound_separators, *columns, strict=True)))


def mark_offsets(block: SentenceBlock) -> None:
    """Write the offsets of each surface token to MISC as `TokenRange`, where they are known."""
    if block.token_starts is None or block.token_ends is None:
        return
    spans = zip(block.token_starts.tolist(), block.token_ends.tolist(), strict=True)
    ranges = [f"{start}:{end}" if start >= 0 else "" for start, end in spans]
    sentence_starts = block.boundaries.tolist()
    block.multiwords = dict(block.multiwords)
    for index, multiwords in block.multiwords.items():
        marked = []
        for token in multiwords:
            first, end = (sentence_starts[index] + i for i in (token.first - 1, token.last))
            misc = set_attribute(token.misc, "TokenRange", ranges[first])
            marked.append(token._replace(misc=misc))
            ranges[first:end] = [""] * (end - first)
        block.multiwords[index] = marked
    values = Column.from_ids(np.arange(len(ranges)), ranges)
    block.misc = set_column_attribute(block.misc, "TokenRange", values)


def mark_confidences(block: SentenceBlock) -> None:
    """Write each word's confidence to MISC, and their mean to a `# confidence` comment."""
    if block.confidences is None:
        raise TreestillError(
            "`confidence` needs a network that parses, and this model has none", "confidence"
        )
    percents: IndexArray = np.rint(block.confidences * 100).astype(np.intp)
    block.misc = set_column_attribute(
        block.misc, "Confidence", Column.from_ids(percents, _PERCENTS)
    )
    means = np.add.reduceat(block.confidences, block.boundaries[:-1]) / block.lengths
    block.comments = [
        [*_remove_confidence_comment(comments), f"# confidence = {mean:.2f}"]
        for comments, mean in zip(block.comments, means.tolist(), strict=True)
    ]
