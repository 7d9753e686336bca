"""The second-order graph-based parser, after Bohnet (2010), as an annotator."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from treestill.arrays import BoolArray, FloatArray, IndexArray, UInt32Array
from treestill.corpus.heads import decode_heads
from treestill.corpus.misc import BLANK
from treestill.corpus.sentence import NO_HEAD, Sentence
from treestill.decoding.annotator import LABELS_FILE, Annotator
from treestill.decoding.tree_decoding import constrain_arcs
from treestill.encoding.mst import decode_mst
from treestill.perceptron.decoding import (
    ArcGraph,
    decode_projective,
    decode_relations,
    find_tree_arcs,
    hill_climb_tree,
)
from treestill.perceptron.factors import (
    ROOT_RELATION_ID,
    CostAugmentation,
    build_zero_costs,
    prune_arcs,
    score_graph,
    score_unlabelled_arcs,
)
from treestill.perceptron.features import MAX_CLASSES, PADDING, build_attribute_table
from treestill.perceptron.training import (
    HEAD_COST,
    RELATION_COST,
    LabelledTree,
    update_parser,
    update_pruner,
)
from treestill.perceptron.weights import AveragedWeights, load_weights, save_weights

MAX_CHART_WORDS = 200
"""For a longer sentence, hill climbing starts from the pruner's best tree, not from the chart."""
_PRUNER_EPOCHS = 3
_FALLBACK_RELATION_ID = 1
"""The training target for a gold relation that is not in `ParserSettings.relations`."""


@dataclass
class ParserSettings:
    """The parser's hyperparameters. The field names are keys of the stored `labels.json`.

    Attributes:
        relations: The dependency relations, starting with that of the root.
        reads: The columns that the features use, besides the form.
        heads: The number of candidate heads that the pruner keeps for each word.
        labels: The number of candidate relations that each arc keeps.
        threshold: The minimum score gain of a hill-climbing move.
    """

    relations: list[str]
    reads: list[str]
    heads: int
    labels: int
    threshold: float


@dataclass
class PerceptronParser(Annotator):
    """A first-order arc pruner, followed by a labelled second-order model."""

    settings: ParserSettings
    pruner: FloatArray = field(repr=False)
    weights: FloatArray = field(repr=False)

    kind = "perceptron-parser"
    columns = ("head", "deprel")

    def __post_init__(self) -> None:
        relation_count = len(self.settings.relations)
        if not 1 < relation_count < MAX_CLASSES:
            raise ValueError(f"expected 2 to {MAX_CLASSES - 1} relations, got {relation_count}")
        if self.settings.labels < 1:
            raise ValueError(f"expected `labels` of at least 1, got {self.settings.labels}")

    def annotate(
        self, sentences: Sequence[Sentence], keep: Collection[str] = (), confidence: bool = False
    ) -> None:
        """Set heads and relations in place, except the non-blank cells of the `keep` columns."""
        if not sentences:
            return
        for sentence, attributes in zip(sentences, self._build_attributes(sentences), strict=True):
            arc_mask, initial_heads = self._select_arcs(sentence, attributes, keep)
            costs = build_zero_costs(len(sentence) + 1)
            graph, tree = self._decode(self.weights, attributes, arc_mask, costs, initial_heads)
            sentence.head = graph.head[tree.arcs[1:]].tolist()
            relations = [self.settings.relations[index] for index in tree.relations[1:].tolist()]
            if "deprel" in keep:
                pairs = zip(sentence.deprel, relations, strict=True)
                relations = [predicted if kept == BLANK else kept for kept, predicted in pairs]
            sentence.deprel = relations

    def _build_attributes(self, sentences: Sequence[Sentence]) -> list[UInt32Array]:
        """Return each sentence's rows of the attribute table, with the padding on both sides."""
        attributes, starts, lengths = build_attribute_table(sentences, self.settings.reads)
        return [
            attributes[start - PADDING : start + length + PADDING]
            for start, length in zip(starts.tolist(), lengths.tolist(), strict=True)
        ]

    def _select_arcs(
        self, sentence: Sentence, attributes: UInt32Array, keep: Collection[str]
    ) -> tuple[BoolArray, IndexArray | None]:
        """Return the mask of candidate arcs and, if the chart cannot be used, the initial heads."""
        scores = score_unlabelled_arcs(self.pruner, attributes, len(sentence))
        arc_mask = prune_arcs(scores, self.settings.heads)
        root_relation = self.settings.relations[ROOT_RELATION_ID]
        keeps_heads = "head" in keep and max(sentence.head) != NO_HEAD
        keeps_root = "deprel" in keep and root_relation in sentence.deprel
        if not keeps_heads and not keeps_root and len(sentence) <= MAX_CHART_WORDS:
            return arc_mask, None
        arc_scores = scores[1:, 1:].copy()
        np.fill_diagonal(arc_scores, scores[1:, 0])  # as `decode_mst` expects the root's arcs
        constrain_arcs(sentence, arc_scores, keep, root_relation)
        heads = decode_heads(np.array(decode_mst(arc_scores)), np.arange(len(sentence)))
        initial_heads = np.append(0, heads)
        if keeps_heads:
            arc_mask[:, 1:] &= np.array(sentence.head) == NO_HEAD
        _include_arcs(arc_mask, initial_heads)
        return arc_mask, initial_heads

    def _decode(
        self,
        weights: FloatArray,
        attributes: UInt32Array,
        arc_mask: BoolArray,
        costs: CostAugmentation,
        initial_heads: IndexArray | None = None,
    ) -> tuple[ArcGraph, LabelledTree]:
        """Score the arcs, and hill-climb from `initial_heads` or the best projective tree."""
        relation_count = len(self.settings.relations)
        graph, candidates = score_graph(
            weights, attributes, arc_mask, relation_count, self.settings.labels, costs
        )
        if initial_heads is None:
            arcs = decode_projective(graph)
        else:
            arcs = find_tree_arcs(graph, initial_heads)
        hill_climb_tree(graph, arcs, self.settings.threshold)
        return graph, LabelledTree(arcs, decode_relations(graph, arcs, candidates))

    @classmethod
    def train(
        cls,
        sentences: Sequence[Sentence],
        settings: ParserSettings,
        epochs: int,
        seed: int,
        on_epoch_end: Callable[[PerceptronParser, int], None],
    ) -> PerceptronParser:
        """Train the pruner, then the second-order model with loss-augmented decoding.

        Args:
            sentences: Complete trees of at most `MAX_CHART_WORDS` words, with predicted tags.
            settings: The relations and hyperparameters.
            epochs: The number of epochs of the second-order model.
            seed: The seed of the sentence order.
            on_epoch_end: Called with the parser and the number of completed epochs.
        """
        rng, state = np.random.default_rng(seed), AveragedWeights()
        parser = cls(settings, pruner=state.weights, weights=state.weights)
        attributes = parser._build_attributes(sentences)
        relation_to_id = {relation: index for index, relation in enumerate(settings.relations)}
        targets = [_build_costs(sentence, relation_to_id) for sentence in sentences]
        parser.pruner = _train_pruner(attributes, [costs.gold_heads for costs in targets], rng)
        arc_masks = []
        for sentence, rows, costs in zip(sentences, attributes, targets, strict=True):
            scores = score_unlabelled_arcs(parser.pruner, rows, len(sentence))
            arc_masks.append(prune_arcs(scores, settings.heads))
            _include_arcs(arc_masks[-1], costs.gold_heads)

        for epoch in range(1, epochs + 1):
            for index in rng.permutation(len(sentences)):
                rows, costs = attributes[index], targets[index]
                graph, predicted = parser._decode(state.weights, rows, arc_masks[index], costs)
                gold = LabelledTree(find_tree_arcs(graph, costs.gold_heads), costs.gold_relations)
                state.step_count += 1
                update_parser(
                    state.weights, state.update_sums, state.step_count, graph, rows, gold, predicted
                )
            parser.weights = state.compute_average()
            on_epoch_end(parser, epoch)
        return parser

    def save(self, directory: Path) -> None:
        """Write the settings and both weight tables to `directory`."""
        (directory / LABELS_FILE).write_text(json.dumps(asdict(self.settings)))
        save_weights(directory, pruner=self.pruner, weights=self.weights)

    @classmethod
    def load(cls, directory: Path) -> PerceptronParser:
        """Read a parser that `save` wrote."""
        settings = ParserSettings(**json.loads((directory / LABELS_FILE).read_bytes()))
        return cls(settings, **load_weights(directory))


def _include_arcs(arc_mask: BoolArray, heads: IndexArray) -> None:
    """Add the arcs of the tree with these [node] `heads` to `arc_mask`."""
    arc_mask[heads[1:], np.arange(1, len(heads))] = True


def _build_costs(sentence: Sentence, relation_to_id: dict[str, int]) -> CostAugmentation:
    relation_ids = [
        relation_to_id.get(relation, _FALLBACK_RELATION_ID) if head else ROOT_RELATION_ID
        for head, relation in zip(sentence.head, sentence.deprel, strict=True)
    ]
    return CostAugmentation(
        gold_heads=np.array([0, *sentence.head], np.intp),
        gold_relations=np.array([ROOT_RELATION_ID, *relation_ids], np.intp),
        head_cost=HEAD_COST,
        relation_cost=RELATION_COST,
    )


def _train_pruner(
    attributes: Sequence[UInt32Array], gold_heads: Sequence[IndexArray], rng: np.random.Generator
) -> FloatArray:
    state = AveragedWeights()
    for _ in range(_PRUNER_EPOCHS):
        for index in rng.permutation(len(attributes)):
            state.step_count += 1
            rows, heads = attributes[index], gold_heads[index]
            update_pruner(state.weights, state.update_sums, state.step_count, rows, heads)
    return state.compute_average()
