"""Checks of dependency trees against `TreeRules`, and the learning of which rules hold.

Words are numbered through a batch of sentences, and a root is its own head.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treestill.arrays import IndexArray
from treestill.corpus.block import SentenceBlock
from treestill.corpus.column import Column
from treestill.corpus.misc import BLANK
from treestill.corpus.sentence import NO_HEAD, Sentence
from treestill.encoding.tree_rules import (
    CLAUSE_RELATIONS,
    GOESWITH_CLASS,
    IS_NEGATION,
    IS_NOMINAL,
    OBL_CLASS,
    PUNCT_CLASS,
    RELATION_CLASSES,
    RULE_RELATIONS,
    TreeRules,
    build_relation_mask,
    classify_relation,
    classify_tags,
)

_MAX_VIOLATION_RATE = 0.01
"""A treebank obeys a rule if at most this fraction of the words that it is about break it."""
_ROOT_CLASS = RELATION_CLASSES.index("root")
_RELATION_BITS = 1 << np.arange(len(RELATION_CLASSES), dtype=np.int64)


class Forest(NamedTuple):
    """The trees of a batch, with one entry per word in each array."""

    heads: IndexArray
    relation_classes: IndexArray
    tag_classes: IndexArray


def find_violations(rules: TreeRules, forest: Forest) -> IndexArray:
    """Return the words whose relation breaks a rule, given their tag, head and siblings.

    Projectivity is left to `find_crossed_punctuation`.
    """
    heads, relations, tags = forest
    words, bits = np.arange(len(heads)), _RELATION_BITS.take(relations)
    head_tags = tags.take(heads)
    head_cells = (relations * len(rules.by_tag)).take(heads) + head_tags
    allowed = rules.by_head.take(head_cells + rules.negation_offsets.take(tags))
    allowed &= rules.by_tag.take(tags)
    allowed &= bits
    is_invalid = allowed == 0
    is_invalid |= (bits & rules.before_head == 0) & (words < heads)
    is_invalid &= heads != words

    groups = rules.unique_group_ids.take(relations)
    if len(grouped := (groups > 0).nonzero()[0]) > 1:
        keys = heads.take(grouped) * 4 + groups.take(grouped)
        is_invalid[grouped] |= np.bincount(keys).take(keys) > 1
    obliques = ((relations == OBL_CLASS) & (head_tags & IS_NOMINAL > 0)).nonzero()[0]
    if len(obliques):
        is_predicate = np.zeros(len(heads), bool)
        is_predicate[heads.compress(bits & CLAUSE_RELATIONS != 0)] = True
        nominals = heads.take(obliques)
        is_argument = bits.take(nominals) & rules.nominal_relations != 0
        is_invalid[obliques] |= is_argument & ~is_predicate.take(nominals)
    if rules.split_words and len(parts := (relations == GOESWITH_CLASS).nonzero()[0]):
        follows_part = (relations[parts - 1] == GOESWITH_CLASS) & (heads[parts - 1] == heads[parts])
        is_invalid[parts] |= ~(follows_part | (heads[parts] == parts - 1))
    invalid_words: IndexArray = is_invalid.nonzero()[0]
    return invalid_words


def is_plainly_valid(rules: TreeRules, forest: Forest) -> bool:
    """Return True only if one tree breaks no rule; False may be wrong.

    For a short sentence, this loop is faster than the array operations of the full checks.
    """
    heads, relations, tags = (array.tolist() for array in forest)
    get_head_mask, get_tag_mask = rules.by_head.item, rules.by_tag.item
    unique_groups, taken, punctuation = rules.unique_groups, set(), []
    for word, (head, relation, tag) in enumerate(zip(heads, relations, tags, strict=True)):
        if head == word:
            continue
        mask = get_head_mask(1 if tag & IS_NEGATION else 0, relations[head], tags[head])
        if word < head:
            mask &= rules.before_head
        if not (mask & get_tag_mask(tag)) >> relation & 1 or relation == GOESWITH_CLASS:
            return False
        if group := unique_groups[relation]:
            if (head, group) in taken:
                return False
            taken.add((head, group))
        elif relation == PUNCT_CLASS and abs(head - word) > 1:
            punctuation.append(word)
        elif relation == OBL_CLASS and tags[head] & IS_NOMINAL:
            return False
    sentence = range(len(heads))
    return all(is_projective_punctuation(heads, sentence, w, heads[w]) for w in punctuation)


def find_crossed_punctuation(forest: Forest) -> IndexArray:
    """Return the punctuation whose arc crosses another arc or spans the root.

    Only such punctuation can fail `is_projective_punctuation`.
    """
    heads, relations, _ = forest
    words = np.arange(len(heads))
    punctuation: IndexArray = ((relations == PUNCT_CLASS) & (np.abs(heads - words) > 1)).nonzero()[
        0
    ]
    if not len(punctuation):
        return punctuation
    # For each word, the leftmost and the rightmost word that it shares an arc with.
    leftmost, rightmost = np.where(heads == words, -1, heads), heads.copy()
    np.minimum.at(leftmost, heads, words)
    np.maximum.at(rightmost, heads, words)
    spans = np.empty((len(punctuation), 2), np.intp)
    starts = np.minimum(punctuation, heads.take(punctuation))
    spans[:, 0] = starts + 1
    ends = spans[:, 1] = np.maximum(punctuation, heads.take(punctuation))
    is_crossed = np.minimum.reduceat(leftmost, spans.ravel())[::2] < starts
    is_crossed |= np.maximum.reduceat(rightmost, spans.ravel())[::2] > ends
    crossed: IndexArray = punctuation[is_crossed]
    return crossed


def is_projective_punctuation(heads: Sequence[int], sentence: range, word: int, head: int) -> bool:
    """Return whether attaching `word` to `head` is projective, and puts it in no other arc's gap.

    `head` must not be a descendant of `word`.
    """
    ancestors, ancestor = {head}, head
    while heads[ancestor] != ancestor:
        ancestor = heads[ancestor]
        ancestors.add(ancestor)
    start, end = (head, word) if head < word else (word, head)
    dominated = {head, word}
    for inner in range(start + 1, end):
        path = []
        while inner not in dominated:
            if inner in ancestors:
                return False
            path.append(inner)
            inner = heads[inner]
        dominated.update(path)
    for dependent in sentence:
        other = heads[dependent]
        spans_word = dependent < word < other or other < word < dependent
        if (
            spans_word
            and other not in ancestors
            and (start < dependent < end or start < other < end)
        ):
            return False
    return True


def learn_tree_rules(
    sentences: Sequence[Sentence], has_feats: bool = True, base_rules: Sequence[str] = ()
) -> list[str]:
    """Return the names of the rules that the fully annotated trees of `sentences` obey.

    Without `has_feats`, the features are ignored, as they are by a model that predicts none.
    A rule about relations that do not occur holds only if it is among `base_rules`.
    """
    block = SentenceBlock.from_sentences(
        [s for s in sentences if NO_HEAD not in s.head and BLANK not in s.deprel]
    )
    if not len(block):
        return list(base_rules)
    if not has_feats:
        block.feats = Column.full(block.word_count, BLANK)
    forest = _build_forest(block)
    relation_counts = np.bincount(forest.relation_classes, minlength=len(RELATION_CLASSES))
    suspects = find_invalid_words(TreeRules(RULE_RELATIONS), block)
    invalid = block.select(np.unique(block.sentence_indices[suspects]))
    names = []
    for name, relations in RULE_RELATIONS.items():
        word_count = relation_counts[_RELATION_BITS & build_relation_mask(relations) != 0].sum()
        violation_count = len(find_invalid_words(TreeRules([name]), invalid))
        if (
            word_count or name in base_rules
        ) and violation_count <= _MAX_VIOLATION_RATE * word_count:
            names.append(name)
    return names


def _build_forest(block: SentenceBlock) -> Forest:
    is_root = block.head == 0
    heads = np.where(is_root, np.arange(block.word_count), block.get_head_indices())
    relations = np.where(
        is_root, _ROOT_CLASS, block.deprel.map_to_array(classify_relation, np.intp)
    )
    return Forest(heads, relations, classify_tags(block.upos, block.feats))


def find_invalid_words(rules: TreeRules, block: SentenceBlock) -> list[int]:
    """Return the indices of the words of `block` that break one of `rules`."""
    forest = _build_forest(block)
    words: list[int] = find_violations(rules, forest).tolist()
    if rules.projective_punctuation:
        heads = forest.heads.tolist()
        for word in find_crossed_punctuation(forest).tolist():
            index = block.sentence_indices[word]
            sentence = range(*block.boundaries[index : index + 2])
            if not is_projective_punctuation(heads, sentence, word, heads[word]):
                words.append(word)
    return words
