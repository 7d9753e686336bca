"""Decoding of a network's scores into predictions, independently of the inference backend."""

import copy
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from treestill.arrays import IndexArray
from treestill.corpus.block import SentenceBlock
from treestill.corpus.column import Column, to_object_array
from treestill.corpus.heads import NO_HEAD, decode_heads
from treestill.corpus.misc import BLANK
from treestill.corpus.sentence import TAG_COLUMNS
from treestill.decoding.batching import PaddedBatch
from treestill.decoding.confidence import (
    UNCALIBRATED,
    compute_confidence_features,
    compute_confidences,
    compute_label_probabilities,
)
from treestill.decoding.constraints import KeptCells, Parse, TreeConstraints
from treestill.decoding.lemmatizer import BlockLemmas, Lemmatizer
from treestill.decoding.predictions import DecodeOptions, Predictions, find_annotated_cells
from treestill.decoding.scores import BatchScores
from treestill.decoding.tag_decoding import TagDecoder
from treestill.decoding.tree_decoding import ArcConstraints, decode_arcs, decode_position_trees
from treestill.encoding.labels import Labels
from treestill.encoding.particles import attach_block_particles
from treestill.encoding.punctuation import PunctuationSubstitutes
from treestill.encoding.soft_targets import SoftTargets
from treestill.encoding.tagsets import get_tag_column
from treestill.encoding.tree_rules import SPLIT_WORD_RULE, classify_relation, classify_tags


class Decoder:
    """Decodes tags, lemmas and trees for one set of labels. Safe to share between threads.

    Attributes:
        labels: The network's labels.
        calibration: The weights of `compute_confidences`, or None if they were not fitted.
    """

    def __init__(
        self,
        labels: Labels,
        calibration: Sequence[float] | None = None,
        vocabulary: Collection[str] = (),
    ) -> None:
        """Index `labels`. `vocabulary` has the frequent words of a large text, for lemmas."""
        self.labels = labels
        self.calibration = calibration
        self.punctuation_substitutes = PunctuationSubstitutes(labels.marks)
        self.tag_decoder = TagDecoder(labels)
        self.lemmatizer = Lemmatizer(labels, vocabulary)
        self.tree_constraints = (
            TreeConstraints(labels, self.tag_decoder.combinations) if labels.tree_rules else None
        )
        position_relations = (position.relation for position in labels.positions)
        extra_relations = dict.fromkeys([*position_relations, "dep"]) if labels.positions else ()
        self.relation_names = to_object_array(
            [*labels.relations, labels.root_relation, *extra_relations]
        )
        self.is_fragment_relation = self.relation_names == "goeswith"

    def predict(
        self,
        block: SentenceBlock,
        scored_batches: Iterable[tuple[PaddedBatch, BatchScores]],
        options: DecodeOptions,
    ) -> Predictions:
        """Decode `block`, which `scored_batches` must cover, without modifying it."""
        decoding = _BlockDecoding(self, block, options)
        for batch, scores in scored_batches:
            decoding.decode_batch(batch, scores)
        return decoding.build_predictions()


class _BlockDecoding:
    """The per-word results for one block, filled in one batch at a time."""

    def __init__(self, decoder: Decoder, block: SentenceBlock, options: DecodeOptions) -> None:
        self.decoder, self.labels = decoder, decoder.labels
        self.block, self.options = block, options
        word_count = block.word_count
        self.tag_ids = np.empty(word_count, np.intp)
        self.lemmas = BlockLemmas(decoder.lemmatizer, block.form)
        self.heads = np.empty(word_count, np.intp)
        self.relation_ids = np.empty(word_count, np.intp)
        if options.confidence:
            self.head_probabilities = np.ones(word_count)
            self.relation_probabilities = np.ones(word_count)
        self.soft_targets: dict[str, SoftTargets] = {}
        if options.soft_targets and self.labels.relations and not self.labels.positions:
            for name in ("head", "deprel"):
                self.soft_targets[name] = SoftTargets.create_empty(word_count)

        self.is_kept = {name: find_annotated_cells(block, name) for name in options.keep}
        self.kept_tag_ids = {
            name: decoder.tag_decoder.encode_kept(name, block.get_column(name), self.is_kept[name])
            for name in self.labels.values
            if name in self.is_kept
        }
        self.arc_constraints = None
        if "head" in options.keep or "deprel" in options.keep:
            self.arc_constraints = ArcConstraints.build(
                block.head, block.deprel, block.positions, options.keep, self.labels.root_relation
            )

    def decode_batch(self, batch: PaddedBatch, scores: BatchScores) -> None:
        words = batch.words
        if self.labels.tags:
            kept_ids = {name: ids[words] for name, ids in self.kept_tag_ids.items()}
            self.tag_ids[words] = self.decoder.tag_decoder.decode(scores, batch.rows, kept_ids)
        if self.labels.relations:
            constraints = self.arc_constraints and self.arc_constraints.take(words)
            if self.labels.positions:
                self._decode_position_trees(batch, scores, constraints)
            else:
                self._decode_biaffine_trees(batch, scores, constraints)
        if self.labels.rules:  # last, because the repair of a tree may change a tag
            self._decode_lemmas(batch, scores)

    def _merge_kept(self, name: str, predicted: Column, words: IndexArray | None = None) -> Column:
        """Return the column `name` of `words` (by default, all), with its kept cells restored."""
        if name not in self.is_kept:
            return predicted
        words = np.arange(self.block.word_count) if words is None else words
        is_kept = self.is_kept[name][words]
        return predicted.replace(is_kept, self.block.get_column(name).take(words[is_kept]))

    def _get_tags(self, name: str, words: IndexArray) -> Column:
        """Return the tag column `name` of `words`: as decoded, or else as in the block."""
        if name not in self.labels.values:
            return self.block.get_column(name).take(words)
        predicted = self.decoder.tag_decoder.get_column(name, self.tag_ids[words])
        return self._merge_kept(name, predicted, words)

    def _decode_lemmas(self, batch: PaddedBatch, scores: BatchScores) -> None:
        score_rules = scores.score_rules
        assert score_rules
        if "upos" in self.labels.values:
            upos = self._get_tags("upos", batch.words)
        else:
            upos = Column.full(len(batch.words), BLANK)
        self.lemmas.add_batch(batch.words, upos, lambda indices: score_rules(batch.rows[indices]))

    def _decode_biaffine_trees(
        self, batch: PaddedBatch, scores: BatchScores, constraints: ArcConstraints | None
    ) -> None:
        assert scores.arcs is not None and scores.score_relations
        words, rows, positions = batch.words, batch.rows, batch.positions
        heads = decode_arcs(batch, scores.arcs, constraints)
        relation_scores = scores.score_relations(rows, rows - positions + heads)
        is_root = heads == positions
        relation_ids = relation_scores.argmax(axis=1)
        relation_ids[is_root] = len(self.labels.relations)
        best_heads = heads
        if tree_constraints := self.decoder.tree_constraints:
            heads = heads.copy()
            parse = Parse(heads, relation_ids, self.tag_ids[words])
            tree_constraints.repair(batch, scores, parse, self._get_kept_cells(words, constraints))
            self.tag_ids[words] = parse.tag_ids
        self.heads[words] = decode_heads(heads, positions)
        self.relation_ids[words] = relation_ids
        if not (self.options.confidence or self.soft_targets):
            return
        if (heads != best_heads).any():
            relation_scores = scores.score_relations(rows, rows - positions + heads)
        arc_scores = scores.arcs.reshape(-1, batch.width)
        if batch.has_padding:
            arc_scores = arc_scores[rows]
        # The root's relation is fixed, so it has probability 1 and no alternatives.
        dependents = words[~is_root]
        relation_scores, relation_ids = relation_scores[~is_root], relation_ids[~is_root]
        if self.options.confidence:
            self.head_probabilities[words] = compute_label_probabilities(arc_scores, heads)
            self.relation_probabilities[dependents] = compute_label_probabilities(
                relation_scores, relation_ids
            )
        if self.soft_targets:
            self.soft_targets["head"].fill(words, arc_scores, heads)
            self.soft_targets["deprel"].fill(dependents, relation_scores, relation_ids)

    def _get_kept_cells(self, words: IndexArray, constraints: ArcConstraints | None) -> KeptCells:
        """Return what the repair of the trees of `words` must not change."""
        has_head = None if constraints is None else constraints.heads != NO_HEAD
        relation_classes = tag_classes = None
        if "deprel" in self.is_kept:
            classes = self.block.deprel.take(words).map_to_array(classify_relation, np.intp)
            relation_classes = np.where(self.is_kept["deprel"][words], classes, -1)
        if "upos" not in self.labels.values or not self.is_kept.keys().isdisjoint(TAG_COLUMNS):
            tag_classes = classify_tags(
                self._get_tags("upos", words), self._get_tags("feats", words)
            )
        return KeptCells(has_head, relation_classes, tag_classes)

    def _decode_position_trees(
        self, batch: PaddedBatch, scores: BatchScores, constraints: ArcConstraints | None
    ) -> None:
        assert scores.positions is not None
        words = batch.words
        tag_columns = (self._get_tags(name, words) for name in TAG_COLUMNS)
        tags = get_tag_column(self.labels.inventory, *tag_columns).cells
        self.heads[words], relations, probabilities = decode_position_trees(
            scores.positions[batch.rows], batch.lengths, tags, self.labels, constraints
        )
        find_relation_id = self.decoder.relation_names.tolist().index
        self.relation_ids[words] = Column.from_cells(relations).map_to_array(
            find_relation_id, np.intp
        )
        if self.options.confidence:
            self.head_probabilities[words] = probabilities

    def build_predictions(self) -> Predictions:
        predictions = Predictions(soft_targets=self.soft_targets, relations=self.labels.relations)
        for name in self.labels.values:
            tags = self.decoder.tag_decoder.get_column(name, self.tag_ids)
            predictions.columns[name] = self._merge_kept(name, tags)
        if self.labels.relations:
            self._add_trees(predictions)
        if self.labels.rules:
            predictions.columns["lemma"] = self._build_lemmas(predictions)
        return predictions

    def _build_lemmas(self, predictions: Predictions) -> Column:
        lemmas = self.lemmas.build_column()
        if self.labels.particles and predictions.head is not None:
            parsed = copy.copy(self.block)
            parsed.head, parsed.deprel = predictions.head, predictions.columns["deprel"]
            lemmas = attach_block_particles(parsed, lemmas, self.labels.particles)
        if SPLIT_WORD_RULE in self.labels.tree_rules:
            if "deprel" in self.is_kept:
                is_fragment = predictions.columns["deprel"].equals("goeswith")
            else:
                is_fragment = self.decoder.is_fragment_relation.take(self.relation_ids)
            if len(fragments := is_fragment.nonzero()[0]):
                lemmas = lemmas.replace(fragments, [BLANK] * len(fragments))
        return self._merge_kept("lemma", lemmas)

    def _add_trees(self, predictions: Predictions) -> None:
        predictions.head = self.heads
        if "head" in self.is_kept:
            predictions.head = np.where(self.is_kept["head"], self.block.head, self.heads)
        predicted = Column.from_ids(self.relation_ids, self.decoder.relation_names)
        relations = predictions.columns["deprel"] = self._merge_kept("deprel", predicted)
        if not self.options.confidence:
            return
        if "deprel" in self.is_kept:  # the network's probability is that of another relation
            is_overridden = relations.values[relations.ids] != predicted.values[predicted.ids]
            self.relation_probabilities[is_overridden] = 1
        predictions.confidence_features = compute_confidence_features(
            self.head_probabilities, self.relation_probabilities, self.block.lengths
        )
        predictions.confidences = compute_confidences(
            predictions.confidence_features, self.decoder.calibration or UNCALIBRATED
        )
