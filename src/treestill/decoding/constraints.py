"""Repair of decoded trees that break the model's tree rules, at the least loss of score.

A vectorized check finds the words that break a rule. Each gets its cheapest valid change of head,
relation or tag. The cheapest changes are applied first, and a word that has become valid is left
alone. Punctuation is made projective last. No step looks beyond a sentence, so the result is
independent of the batch.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treestill.arrays import BoolArray, FloatArray, IndexArray
from treestill.decoding.batching import PaddedBatch
from treestill.decoding.predictions import FORBIDDEN
from treestill.decoding.scores import BatchScores
from treestill.decoding.tag_decoding import sum_column_scores
from treestill.encoding.labels import Labels
from treestill.encoding.tree_checks import (
    Forest,
    find_crossed_punctuation,
    find_violations,
    is_plainly_valid,
    is_projective_punctuation,
)
from treestill.encoding.tree_rules import (
    ALL_RELATIONS,
    CLAUSE_RELATIONS,
    GOESWITH_CLASS,
    IS_NEGATION,
    IS_NOMINAL,
    OBL_CLASS,
    PUNCT_CLASS,
    TreeRules,
    classify_relation,
    classify_tag,
)

_MAX_LOOPED_LENGTH = 64
_MAX_ROUNDS = 5
_OTHER_HEAD_COUNT = 2
"""The number of next-best heads that a word may move to, besides its grandparent and the root."""
_MAX_PUNCTUATION_HEADS = 24
_MAX_TAG_CLASSES = 4
_TAG_WEIGHT = 0.5
"""A tag's score is a sum over up to three columns, which overstates its log-probability."""


class Parse(NamedTuple):
    """The decoded words of a batch, in the order of `PaddedBatch.words`. Repair changes them."""

    heads: IndexArray
    """Encoded heads."""
    relation_ids: IndexArray
    tag_ids: IndexArray
    """Indices into `Labels.tags`; unused if the model has no tags."""


class KeptCells(NamedTuple):
    """What the input fixes for each word of a batch. None stands for nothing."""

    has_head: BoolArray | None = None
    relation_classes: IndexArray | None = None
    """The class of the kept relation, or -1."""
    tag_classes: IndexArray | None = None
    """The class of every word's tag, if the model does not predict it alone."""


class TreeConstraints:
    """Makes the trees of one model obey its `Labels.tree_rules`."""

    def __init__(self, labels: Labels, tag_combinations: IndexArray) -> None:
        """Index `labels`. `tag_combinations` is `TagDecoder.combinations`."""
        self.rules = TreeRules(labels.tree_rules)
        self.tag_combinations = tag_combinations
        self.relation_classes = np.array(
            [*map(classify_relation, labels.relations), classify_relation("root")], np.intp
        )
        """By relation id. The last id is the root's."""
        self.relation_class_list: list[int] = self.relation_classes.tolist()
        self.tag_classes: IndexArray | None = None
        """By tag id, if the model predicts UPOS."""
        if "upos" in labels.values:
            columns = {
                name: [values[index] for index in ids]
                for (name, values), ids in zip(
                    labels.values.items(), tag_combinations.tolist(), strict=True
                )
            }
            feats = columns.get("feats") or ["_"] * len(labels.tags)
            self.tag_classes = np.array(
                list(map(classify_tag, columns["upos"], feats, strict=True)), np.intp
            )
            self.tag_masks = self.rules.by_tag[self.tag_classes]

    def repair(
        self, batch: PaddedBatch, scores: BatchScores, parse: Parse, kept: KeptCells
    ) -> None:
        """Change `parse` in place, in the sentences that break a rule."""
        relations = self.relation_classes.take(parse.relation_ids)
        if kept.relation_classes is not None:
            relations = np.where(kept.relation_classes < 0, relations, kept.relation_classes)
        if kept.tag_classes is not None:
            tags = kept.tag_classes
        else:
            assert self.tag_classes is not None
            tags = self.tag_classes.take(parse.tag_ids)
        is_short = len(batch.lengths) == 1 and batch.width <= _MAX_LOOPED_LENGTH
        if is_short and is_plainly_valid(self.rules, Forest(parse.heads, relations, tags)):
            return
        starts = np.arange(len(batch.positions)) - batch.positions
        forest = Forest(starts + parse.heads, relations, tags)
        repair = _Repair(self, batch, scores, parse, kept, forest, starts)
        _run_rounds(lambda: find_violations(self.rules, forest), repair.fix_relations)
        if self.rules.projective_punctuation:
            _run_rounds(lambda: find_crossed_punctuation(forest), repair.fix_punctuation)


def _run_rounds(find_words: Callable[[], IndexArray], fix: Callable[[IndexArray], bool]) -> None:
    for _ in range(_MAX_ROUNDS):
        words = find_words()
        if not (len(words) and fix(words)):
            break


class _Attachment(NamedTuple):
    """A candidate head of a word, with the loss of each relation to it."""

    head: int
    losses: FloatArray
    """By relation id, the negated sum of the arc's score and the relation's log-probability."""
    min_loss: float


class _Change(NamedTuple):
    cost: float
    word: int
    head: int = -1
    relation_id: int = -1
    tag_id: int = -1


class _Repair:
    """The trees of one batch under repair, with memory views for fast access to single words."""

    def __init__(
        self,
        constraints: TreeConstraints,
        batch: PaddedBatch,
        scores: BatchScores,
        parse: Parse,
        kept: KeptCells,
        forest: Forest,
        starts: IndexArray,
    ) -> None:
        self.constraints, self.rules = constraints, constraints.rules
        self.batch, self.scores, self.parse, self.kept = batch, scores, parse, kept
        self.heads, self.relations, self.tags = (array.data for array in forest)
        self.starts = starts.data
        self.head_masks = self.rules.by_head.data
        self._dependents: dict[int, list[int]] = {}

    def fix_relations(self, invalid_words: IndexArray) -> bool:
        """Repair `invalid_words`, or their heads. Return whether anything changed."""
        invalid: list[int] = invalid_words.tolist()
        blamed_heads = [self.heads[word] for word in invalid if self._is_head_at_fault(word)]
        words = sorted({*invalid, *blamed_heads})
        attachments = self._score_attachments(words)
        changes = [self._find_change(word, attachments[word]) for word in words]
        changed_sentences = set()
        for change in sorted(filter(None, changes)):
            start = self.starts[change.word]
            current: _Change | None = change
            if start in changed_sentences:
                current = self._find_change(change.word, attachments[change.word])
            if current:
                self._apply(current)
                changed_sentences.add(start)
        return bool(changed_sentences)

    def fix_punctuation(self, words: IndexArray) -> bool:
        """Reattach those of `words` that are not projective. Return whether anything changed."""
        has_changed = False
        for word in words.tolist():
            sentence = self._get_sentence(word)
            if self._has_kept_head(word) or is_projective_punctuation(
                self.heads, sentence, word, self.heads[word]
            ):
                continue
            for head in self._rank_punctuation_heads(word, sentence):
                if self._get_head_mask(word, head) >> PUNCT_CLASS & 1 and is_projective_punctuation(
                    self.heads, sentence, word, head
                ):
                    self._apply(_Change(0.0, word, head))
                    has_changed = True
                    break
        return has_changed

    def _rank_punctuation_heads(self, word: int, sentence: range) -> Iterator[int]:
        """Yield the ancestors of the neighbors of `word`, which alone can be projective heads."""
        heads, candidates = self.heads, set()
        for step in (-1, 1):
            ancestor = word + step
            while ancestor in sentence and self._dominates(word, ancestor):
                ancestor += step
            while ancestor in sentence and ancestor not in candidates:
                candidates.add(ancestor)
                ancestor = heads[ancestor]
        candidates.discard(heads[word])
        arc_scores = self._arc_scores[self.batch.rows.item(word)].tolist()
        ranked = sorted(candidates, key=lambda head: (-arc_scores[head - sentence.start], head))
        yield from ranked[:_MAX_PUNCTUATION_HEADS]

    @cached_property
    def _arc_scores(self) -> FloatArray:
        assert self.scores.arcs is not None
        return self.scores.arcs.reshape(-1, self.batch.width)

    @cached_property
    def _sentence_ends(self) -> memoryview:
        return self.batch.lengths.cumsum().repeat(self.batch.lengths).data

    def _get_sentence(self, word: int) -> range:
        return range(self.starts[word], self._sentence_ends[word])

    def _get_dependents(self, head: int) -> list[int]:
        if head not in self._dependents:
            heads, sentence = self.heads, self._get_sentence(head)
            pairs = enumerate(heads[sentence.start : sentence.stop].tolist(), sentence.start)
            self._dependents[head] = [word for word, other in pairs if other == head != word]
        return self._dependents[head]

    def _dominates(self, ancestor: int, word: int) -> bool:
        heads = self.heads
        while word != ancestor and heads[word] != word:
            word = heads[word]
        return word == ancestor

    def _find_root(self, word: int) -> int:
        while self.heads[word] != word:
            word = self.heads[word]
        return word

    def _has_kept_head(self, word: int) -> bool:
        return self.kept.has_head is not None and self.kept.has_head.item(word)

    def _get_head_mask(self, word: int, head: int) -> int:
        """Return the relations that the relation and the tag of `head` allow for `word`."""
        is_negation = self.tags[word] & IS_NEGATION > 0
        return self.head_masks[is_negation, self.relations[head], self.tags[head]]

    def _is_head_at_fault(self, word: int) -> bool:
        """Return whether another relation or tag of the head could make `word` valid."""
        relation = self.relations[word]
        return (
            relation == OBL_CLASS or not self._get_head_mask(word, self.heads[word]) >> relation & 1
        )

    def _get_attachment_mask(self, word: int, head: int) -> int:
        """Return the relations that `word` may have to `head`, whatever its tag and dependents."""
        rules, relations = self.rules, self.relations
        mask = self._get_head_mask(word, head)
        if word < head:
            mask &= rules.before_head
        sibling_mask = 0
        for sibling in self._get_dependents(head):
            if sibling != word:
                sibling_mask |= 1 << relations[sibling]
                mask &= ~rules.unique_groups[relations[sibling]]
        if (
            rules.nominal_relations >> relations[head] & 1
            and self.tags[head] & IS_NOMINAL
            and not sibling_mask & CLAUSE_RELATIONS
        ):
            mask &= ~(1 << OBL_CLASS)
        follows_part = relations[word - 1] == GOESWITH_CLASS and self.heads[word - 1] == head
        if rules.split_words and head != word - 1 and not (follows_part and head < word):
            mask &= ~(1 << GOESWITH_CLASS)
        return mask

    def _build_dependent_test(self, word: int) -> Callable[[int, int], bool]:
        """Return a test of whether a relation class and a tag class suit `word`'s dependents."""
        tags, by_head = self.tags, self.head_masks
        masks = [0, 0]
        for dependent in self._get_dependents(word):
            masks[tags[dependent] & IS_NEGATION > 0] |= 1 << self.relations[dependent]
        has_oblique = (masks[0] | masks[1]) & (CLAUSE_RELATIONS | 1 << OBL_CLASS) == 1 << OBL_CLASS

        def suits_dependents(relation: int, tag: int) -> bool:
            if has_oblique and tag & IS_NOMINAL and self.rules.nominal_relations >> relation & 1:
                return False
            return not (
                masks[0] & ~by_head[0, relation, tag] or masks[1] & ~by_head[1, relation, tag]
            )

        return suits_dependents

    def _find_change(self, word: int, attachments: list[_Attachment]) -> _Change | None:
        """Return the cheapest change that makes `word` valid; None if it is valid or has none."""
        head, relation = self.heads[word], self.relations[word]
        tag = self.tags[word]
        tag_mask = self.rules.by_tag.item(tag)
        suits_dependents = self._build_dependent_test(word)
        mask = ALL_RELATIONS if head == word else self._get_attachment_mask(word, head)
        has_valid_tag = tag_mask >> relation & 1
        if has_valid_tag and mask >> relation & 1 and suits_dependents(relation, tag):
            return None
        best = self._find_tag_change(word, suits_dependents) if mask >> relation & 1 else None
        if head == word:
            return best
        kept_classes = self.kept.relation_classes
        is_kept = kept_classes is not None and kept_classes.item(word) >= 0
        if is_kept:
            tag_mask &= 1 << relation
        relation_classes = self.constraints.relation_class_list
        loss = attachments[0].losses.item(self.parse.relation_ids.item(word))
        for new_head, losses, min_loss in attachments[: 1 if self._has_kept_head(word) else None]:
            if best and min_loss - loss >= best.cost:
                continue
            if new_head != head and self._dominates(word, new_head):
                continue
            allowed = tag_mask & (
                mask if new_head == head else self._get_attachment_mask(word, new_head)
            )
            for relation_id in losses.argsort(kind="stable").tolist():
                new_relation = relation_classes[relation_id]
                if not allowed >> new_relation & 1:
                    continue
                cost = losses.item(relation_id) - loss
                if cost >= (best.cost if best else FORBIDDEN / 2):
                    break
                if suits_dependents(new_relation, tag):
                    best = _Change(cost, word, new_head, relation_id)
                    break
        if not (best or has_valid_tag):  # leave the word's other violations to the next round
            return self._find_tag_change(word, lambda _relation, _tag: True)
        return best

    def _find_tag_change(
        self, word: int, suits_dependents: Callable[[int, int], bool]
    ) -> _Change | None:
        """Return the best other tag that suits the relation and the dependents of `word`."""
        tag_classes = self.constraints.tag_classes
        if tag_classes is None or self.kept.tag_classes is not None:
            return None
        row, relation = self.batch.rows.item(word), self.relations[word]
        if self.scores.column_tags is None:
            assert self.scores.joint_tags is not None
            scores = self.scores.joint_tags[row]
        else:
            columns = [column[row : row + 1] for column in self.scores.column_tags]
            scores = sum_column_scores(columns, self.constraints.tag_combinations)[0]
        candidates = np.where(self.constraints.tag_masks >> relation & 1, scores, -np.inf)
        for _ in range(_MAX_TAG_CLASSES):
            tag_id = int(candidates.argmax())
            if candidates.item(tag_id) == -np.inf:
                break
            if suits_dependents(relation, tag_classes.item(tag_id)):
                loss = scores.item(self.parse.tag_ids.item(word)) - scores.item(tag_id)
                return _Change(_TAG_WEIGHT * loss, word, tag_id=tag_id)
            candidates[tag_classes == tag_classes.item(tag_id)] = -np.inf
        return None

    def _score_attachments(self, words: list[int]) -> dict[int, list[_Attachment]]:
        """Return the candidate heads of each of `words`, the current one first."""
        assert self.scores.score_relations
        rows = self.batch.rows.take(words)
        arc_scores = self._arc_scores.take(rows, axis=0)
        rankings = (-arc_scores).argsort(axis=1, kind="stable")[:, : _OTHER_HEAD_COUNT + 2].tolist()
        indices, positions, heads = [], [], []
        for index, (word, ranking) in enumerate(zip(words, rankings, strict=True)):
            sentence, head = self._get_sentence(word), self.heads[word]
            ranked = [sentence[position] for position in ranking if position < len(sentence)]
            others = [other for other in ranked if other not in (word, head)][:_OTHER_HEAD_COUNT]
            for candidate in dict.fromkeys(
                [head, *others, self.heads[head], self._find_root(head)]
            ):
                indices.append(index)
                positions.append(candidate - sentence.start)
                heads.append(candidate)
        scores = self.scores.score_relations(rows.take(indices), self.batch.rows.take(heads))
        scores = scores - scores.max(axis=1, keepdims=True)
        totals = np.log(np.exp(scores).sum(axis=1))
        offsets = totals - arc_scores[indices, positions]  # the loss of the best relation
        losses = offsets[:, None] - scores
        attachments: dict[int, list[_Attachment]] = {word: [] for word in words}
        for index, head, row, offset in zip(indices, heads, losses, offsets.tolist(), strict=True):
            attachments[words[index]].append(_Attachment(head, row, offset))
        return attachments

    def _apply(self, change: _Change) -> None:
        word = change.word
        if change.head >= 0:
            self._dependents.pop(self.heads[word], None)
            self._dependents.pop(change.head, None)
            self.heads[word] = change.head
            self.parse.heads[word] = change.head - self.starts[word]
        if change.relation_id >= 0:
            self.parse.relation_ids[word] = change.relation_id
            relation = self.constraints.relation_class_list[change.relation_id]
            self.relations[word] = relation
        if change.tag_id >= 0:
            assert self.constraints.tag_classes is not None
            self.parse.tag_ids[word] = change.tag_id
            self.tags[word] = self.constraints.tag_classes.item(change.tag_id)
