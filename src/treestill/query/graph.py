"""The sentences of a block as one graph, with the nodes and features that Grew gives them."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import count
from typing import NamedTuple

import numpy as np

from treestill.arrays import BoolArray, Float64Array, IndexArray
from treestill.corpus.block import SentenceBlock
from treestill.corpus.heads import NO_HEAD
from treestill.corpus.misc import BLANK, parse_attributes
from treestill.query.request import LABEL_PARTS, METADATA_PREFIX, STRUCTURES

NO_NODE = -1
ANCHOR_FORM = "__0__"

_COLUMNS = ("lemma", "upos", "xpos", "feats", "deprel", "misc")
_ID_FEATURES = ("id", "__id__")

type MetadataReader = Callable[[str], Sequence[str | None]]
"""Returns the value of one metadata field for each sentence of a block."""


class FeatureValues(NamedTuple):
    """The value of a feature at the i-th node is `values[codes[i]]`, or None if it is undefined."""

    codes: IndexArray
    values: list[str | None]

    def fill_undefined(self, defaults: FeatureValues) -> FeatureValues:
        """Return these values where they are defined, and `defaults` elsewhere."""
        is_undefined = np.array([value is None for value in self.values], bool)[self.codes]
        codes = np.where(is_undefined, defaults.codes + len(self.values), self.codes)
        return FeatureValues(codes, self.values + defaults.values)


class Subtrees(NamedTuple):
    """For each node, the half-open range of its subtree in a depth-first traversal."""

    starts: IndexArray
    stops: IndexArray


def expand_ranges(starts: IndexArray, counts: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Enumerate the ranges `starts[i]:starts[i] + counts[i]`. Return each `i` and each member."""
    range_indices = np.arange(len(counts)).repeat(counts)
    shifts = starts - (counts.cumsum() - counts)
    return range_indices, np.arange(len(range_indices)) + shifts[range_indices]


class Graph:
    """Numbers the nodes of a block: for each sentence an anchor node, then its words.

    Attributes:
        nodes: All nodes, from 0 to `node_count - 1`.
        anchors: Per sentence, its anchor node, which is the head of the root word.
        sentence_stops: Per sentence, the node after its last word.
        sentence_indices: Per node, the index of its sentence.
        positions: Per node, its CoNLL-U id, or 0 for an anchor.
        heads: Per node, its head, or `NO_NODE`.
        tested_features: The names of the word and metadata features that have been read.
        defined_features: Those of them for which a value was found.
    """

    def __init__(self, block: SentenceBlock, read_metadata: MetadataReader) -> None:
        self.block = block
        self.sentence_count = len(block)
        self.node_count = block.word_count + len(block)
        offsets = block.boundaries + np.arange(len(block) + 1)
        self.anchors, self.sentence_stops = offsets[:-1], offsets[1:]
        self.sentence_indices = np.arange(len(block)).repeat(block.lengths + 1)
        node_anchors = self.anchors[self.sentence_indices]
        self.nodes = np.arange(self.node_count)
        self.positions = self.nodes - node_anchors
        self._is_word = self.positions > 0
        self._head_ids = np.full(self.node_count, NO_HEAD)
        self._head_ids[self._is_word] = block.head
        self.heads = np.where(self._head_ids == NO_HEAD, NO_NODE, node_anchors + self._head_ids)
        self.tested_features: set[str] = set()
        self.defined_features: set[str] = set()
        self._read_metadata = read_metadata
        self._features: dict[tuple[str, ...], FeatureValues] = {}
        self._numbers: dict[tuple[str, ...], Float64Array] = {}
        self._value_ids: dict[tuple[str, ...], Float64Array] = {}
        self._value_to_id: defaultdict[str, int] = defaultdict(count().__next__)

    def get_feature(self, names: tuple[str, ...]) -> FeatureValues:
        """Return, for every node, the value of the first of the features `names` that it has."""
        if names not in self._features:
            self._features[names] = self.read_feature(names, self.nodes)
        return self._features[names]

    def get_numbers(self, names: tuple[str, ...]) -> Float64Array:
        """Return `get_feature(names)` as numbers, with NaN for all other values."""
        if names not in self._numbers:
            codes, values = self.get_feature(names)
            self._numbers[names] = np.array(list(map(_parse_number, values)))[codes]
        return self._numbers[names]

    def get_value_ids(self, names: tuple[str, ...]) -> Float64Array:
        """Return `get_feature(names)` as ids that all features share, with NaN for None."""
        if names not in self._value_ids:
            codes, values = self.get_feature(names)
            ids = [math.nan if value is None else self._value_to_id[value] for value in values]
            self._value_ids[names] = np.array(ids, np.float64)[codes]
        return self._value_ids[names]

    def read_feature(self, names: tuple[str, ...], nodes: IndexArray) -> FeatureValues:
        """Return `get_feature(names)` for `nodes` only, without decoding other words' cells."""
        feature = self._read_single_feature(names[0], nodes)
        for name in names[1:]:
            feature = feature.fill_undefined(self._read_single_feature(name, nodes))
        if len(nodes) and names[0] not in (*STRUCTURES, *LABEL_PARTS):
            self.tested_features.add("/".join(names))
            if any(value is not None for value in feature.values):
                self.defined_features.add("/".join(names))
        return feature

    def _read_single_feature(self, name: str, nodes: IndexArray) -> FeatureValues:
        if name == "form":
            return self._read_column(name, nodes, lambda cell: cell, ANCHOR_FORM)
        if name in _COLUMNS:
            return self._read_column(name, nodes, lambda cell: None if cell == BLANK else cell)
        if name in LABEL_PARTS:
            return self._read_column("deprel", nodes, partial(_get_label_part, name))
        if name in (*_ID_FEATURES, "head"):
            ids = (self._head_ids if name == "head" else self.positions)[nodes]
            return FeatureValues(ids + 1, [None, *map(str, range(ids.max(initial=0) + 1))])
        if name in STRUCTURES:
            has_structure = self._test_structure(name)[self.sentence_indices[nodes]]
            return FeatureValues(has_structure.astype(np.intp), [None, "yes"])
        if name.startswith(METADATA_PREFIX):
            values = self._read_metadata(name.removeprefix(METADATA_PREFIX))
            return FeatureValues(self.sentence_indices[nodes], _normalize_values(values))
        # Grew writes the layered feature Number[psor] as Number__psor.
        base, _, layer = name.partition("__")
        get_value = partial(_get_attribute, f"{base}[{layer}]" if base and layer else name)
        in_feats = self._read_column("feats", nodes, get_value)
        feature = in_feats.fill_undefined(self._read_column("misc", nodes, get_value))
        if name == "textform":
            feature = feature.fill_undefined(self._read_multiword_forms(nodes))
        if name in ("textform", "wordform"):
            feature = feature.fill_undefined(self._read_column("form", nodes, lambda cell: cell))
        return feature

    def _read_multiword_forms(self, nodes: IndexArray) -> FeatureValues:
        """Return the form of a multiword token at its first word, and `_` at its other words."""
        codes = np.zeros(self.node_count, np.intp)
        values = [None, BLANK]
        for index, multiwords in self.block.multiwords.items():
            anchor = self.anchors[index]
            for multiword in multiwords:
                codes[anchor + multiword.first] = len(values)
                codes[anchor + multiword.first + 1 : anchor + multiword.last + 1] = 1
                values.append(multiword.form)
        return FeatureValues(codes[nodes], _normalize_values(values))

    def _read_column(
        self,
        name: str,
        nodes: IndexArray,
        get_value: Callable[[str], str | None],
        anchor_value: str | None = None,
    ) -> FeatureValues:
        column, is_word = self.block.get_column(name), self._is_word
        if nodes is not self.nodes:
            is_word = is_word[nodes]
            word_nodes = nodes[is_word]
            column = column.take(word_nodes - self.sentence_indices[word_nodes] - 1)
        column = column.compact()
        codes = np.zeros(len(nodes), np.intp)
        codes[is_word] = column.ids + 1
        values = _normalize_values(list(map(get_value, column.values.tolist())))
        return FeatureValues(codes, [anchor_value, *values])

    @cached_property
    def _levels(self) -> list[IndexArray]:
        """The nodes at each depth, with siblings next to each other. Cycles are never reached."""
        by_head = np.argsort(self.heads, kind="stable")
        first_child = self.heads[by_head].searchsorted(np.arange(self.node_count + 1))
        child_counts = np.diff(first_child)
        levels = []
        level = by_head[: first_child[0]]
        while len(level):
            levels.append(level)
            level = by_head[expand_ranges(first_child[level], child_counts[level])[1]]
        return levels

    @cached_property
    def subtrees(self) -> Subtrees:
        """The ranges by which dominance is tested. Raises `TreestillError` for a cycle."""
        for index in np.flatnonzero(self._test_structure("is_cyclic"))[:1].tolist():
            raise self.block.get_sentence(index).build_error(
                "the heads of this sentence form a cycle; ->> requires a tree"
            )
        sizes = np.ones(self.node_count, np.intp)
        for level in reversed(self._levels[1:]):
            np.add.at(sizes, self.heads[level], sizes[level])
        starts = np.zeros(self.node_count, np.intp)
        for depth, level in enumerate(self._levels):
            starts[level] = offsets = sizes[level].cumsum() - sizes[level]
            if depth:
                heads = self.heads[level]
                is_first_child = np.diff(heads, prepend=NO_NODE) != 0
                first_child_offsets = np.maximum.accumulate(offsets * is_first_child)
                starts[level] += starts[heads] + 1 - first_child_offsets
        return Subtrees(starts, starts + sizes)

    def _test_structure(self, name: str) -> BoolArray:
        """Return for each sentence whether it has the property `name`, one of `STRUCTURES`."""
        if name == "is_projective":
            return ~self.test_any_node(self._find_crossing_endpoints())
        is_unreached = np.ones(self.node_count, bool)
        for level in self._levels:
            is_unreached[level] = False
        is_cyclic = self.test_any_node(is_unreached)
        if name == "is_tree":
            return ~(is_cyclic | self.test_any_node((self.heads == NO_NODE) & self._is_word))
        return is_cyclic if name == "is_cyclic" else ~is_cyclic

    def test_any_node(self, mask: BoolArray) -> BoolArray:
        """Return for each sentence whether `mask` holds for any of its nodes."""
        return np.bincount(self.sentence_indices[mask], minlength=self.sentence_count) > 0

    def _find_crossing_endpoints(self) -> BoolArray:
        """Mark the left end of each edge that is crossed by one that starts inside it."""
        dependents = np.flatnonzero(self.heads != NO_NODE)
        lefts, rights = np.sort([dependents, self.heads[dependents]], axis=0)
        # reach[i] is the rightmost end of the edges that start in the nodes i:i + width.
        reach = np.zeros(self.node_count, np.intp)
        np.maximum.at(reach, lefts, rights)
        is_crossed = np.zeros(self.node_count, bool)
        width = 1
        while (is_wide := rights - lefts > width).any():
            lefts, rights = lefts[is_wide], rights[is_wide]
            is_crossed[lefts[np.maximum(reach[lefts + 1], reach[rights - width]) > rights]] = True
            reach = np.maximum(reach[:-width], reach[width:])
            width *= 2
        return is_crossed


def _normalize_values(values: Sequence[str | None]) -> list[str | None]:
    return [value and unicodedata.normalize("NFC", value) for value in values]


def _get_label_part(name: str, label: str) -> str | None:
    relation, _, subtype = label.partition(":")
    return None if label == BLANK else (relation if name == "1" else subtype) or None


def _get_attribute(name: str, cell: str) -> str | None:
    return parse_attributes(cell).get(name) if name in cell else None


def _parse_number(value: str | None) -> float:
    try:
        number = float(value or "")
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan
