"""Trees as one label per word: its relation, its head's tag, and the head's rank for that tag.

`nsubj/VERB/2` attaches to the second verb to the right (de Kok and Pütz 2020, section 3).
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from treestill.corpus.heads import NO_HEAD, find_cycles
from treestill.corpus.sentence import Sentence

TOP_LABEL_COUNT = 3
ROOT_TAG = ""
"""The tag of the artificial root, word 0. No cell is empty, so no real tag equals it."""


class RelativePosition(NamedTuple):
    """A label: the head is the `offset`-th word with `tag` to the right (left, if negative)."""

    relation: str
    tag: str
    offset: int


class Attachment(NamedTuple):
    """A word's CoNLL-U head and relation."""

    head: int
    relation: str
    probability: float
    """The probability of the label, or 0 if a repair chose the head."""


type RankedLabels = Sequence[tuple[RelativePosition, float]]
"""A word's best labels and their probabilities, best first."""


def _group_ids_by_tag(tags: Sequence[str]) -> dict[str, list[int]]:
    ids_by_tag: dict[str, list[int]] = {}
    for word_id, tag in enumerate([ROOT_TAG, *tags]):
        ids_by_tag.setdefault(tag, []).append(word_id)
    return ids_by_tag


def _find_origin(tag_word_ids: list[int], word_id: int, rightward: bool) -> int:
    """Return the index in `tag_word_ids` from which the offsets of `word_id` count."""
    if rightward:
        return bisect_right(tag_word_ids, word_id) - 1
    return bisect_left(tag_word_ids, word_id)


def encode_positions(sentence: Sentence, tags: Sequence[str]) -> list[RelativePosition | None]:
    """Return each word's label, or None if its head is blank."""
    ids_by_tag = _group_ids_by_tag(tags)
    labels: list[RelativePosition | None] = []
    for word_id, (head, relation) in enumerate(zip(sentence.head, sentence.deprel, strict=True), 1):
        if head == NO_HEAD:
            labels.append(None)
            continue
        tag = tags[head - 1] if head else ROOT_TAG
        origin = _find_origin(ids_by_tag[tag], word_id, head > word_id)
        labels.append(RelativePosition(relation, tag, bisect_left(ids_by_tag[tag], head) - origin))
    return labels


def decode_positions(
    ranked_labels: Sequence[RankedLabels], tags: Sequence[str], root_relation: str = "root"
) -> list[Attachment]:
    """Return a tree with one root, from each word's best labels.

    Words without an applicable label, extra roots and the leftmost word of each cycle are
    attached to the root.
    """
    ids_by_tag = _group_ids_by_tag(tags)
    decoded = [
        _decode_first_applicable(labels, word_id, ids_by_tag)
        for word_id, labels in enumerate(ranked_labels, 1)
    ]
    root_probabilities = [
        max([probability for label, probability in labels if label.tag == ROOT_TAG], default=0)
        for labels in ranked_labels
    ]
    root_candidates = [index for index, arc in enumerate(decoded) if arc and not arc.head]
    root = max(root_candidates or range(len(tags)), key=root_probabilities.__getitem__)

    def attach_to_root(index: int) -> Attachment:
        arc = decoded[index]
        if arc and arc.head:
            return Attachment(root + 1, arc.relation, 0)
        relations = (label.relation for label, _ in ranked_labels[index] if label.tag != ROOT_TAG)
        return Attachment(root + 1, next(relations, "dep"), 0)

    tree = [arc if arc and arc.head else attach_to_root(i) for i, arc in enumerate(decoded)]
    tree[root] = Attachment(0, root_relation, root_probabilities[root])
    for cycle in find_cycles([arc.head for arc in tree]):
        tree[min(cycle) - 1] = attach_to_root(min(cycle) - 1)
    return tree


def _decode_first_applicable(
    labels: RankedLabels, word_id: int, ids_by_tag: dict[str, list[int]]
) -> Attachment | None:
    for (relation, tag, offset), probability in labels:
        candidates = ids_by_tag.get(tag, [])
        index = offset + _find_origin(candidates, word_id, offset > 0)
        if 0 <= index < len(candidates):
            return Attachment(candidates[index], relation, probability)
    return None
