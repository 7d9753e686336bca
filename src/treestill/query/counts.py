"""Counting matches by group, and measuring the association of two keys."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from treestill.arrays import Float64Array, IndexArray
from treestill.io.formats import Cell, TableSchema
from treestill.query.graph import Graph
from treestill.query.matcher import Bindings, evaluate_number
from treestill.query.request import Distance, Expression, Feature, WordOrder

_DECIMALS = 4

type Group = tuple[str | int | None, ...]
"""The values of the count keys in a match. None stands for an undefined feature."""
type CountRow = tuple[Cell, ...]


def count_groups(
    keys: Sequence[Expression], matches: Iterable[Bindings], graph: Graph
) -> Counter[Group]:
    """Count the `matches` in `graph` by the values of `keys`."""
    counts: Counter[Group] = Counter()
    for chunk in matches:
        columns = [_evaluate_key(key, chunk, graph) for key in keys]
        group_ids, examples = _group_rows([codes for codes, _ in columns])
        groups = zip(
            *(map(values.__getitem__, codes[examples].tolist()) for codes, values in columns),
            strict=True,
        )
        for group, count in zip(groups, np.bincount(group_ids).tolist(), strict=True):
            counts[group] += count
    return counts


def _group_rows(columns: Iterable[IndexArray]) -> tuple[IndexArray, IndexArray]:
    """Number the distinct rows of `columns`. Return the id of each row, and a row for each id."""
    ids = np.zeros(1, np.intp)
    for column in columns:
        ids = np.unique(ids * (column.max() + 1) + column, return_inverse=True)[1]
    examples = np.empty(ids.max() + 1, np.intp)
    examples[ids] = np.arange(len(ids))
    return ids, examples


def _evaluate_key(
    key: Expression, matches: Bindings, graph: Graph
) -> tuple[IndexArray, Sequence[str | int | None]]:
    """Return the value of `key` in each match, as indices into a list of values."""
    match key:
        case Feature(node, names):
            return graph.read_feature(names, matches[node])
        case Distance():
            distances = evaluate_number(key, matches, graph).astype(np.intp)
            return distances - distances.min(), range(distances.min(), distances.max() + 1)
        case WordOrder(nodes):
            orders = np.argsort([matches[node] for node in nodes], axis=0, kind="stable")
            ids, examples = _group_rows(orders)
            return ids, [" << ".join(nodes[i] for i in order) for order in orders.T[examples]]


def build_count_columns(keys: Mapping[str, Expression]) -> TableSchema:
    """Return the columns of `build_count_rows` for the named `keys`."""
    columns: dict[str, type] = {
        name: int if isinstance(key, Distance) else str for name, key in keys.items()
    }
    columns["count"] = int
    if len(keys) == 2:
        columns |= {"log_likelihood": float, "pmi": float}
    return columns


def build_count_rows(counts: Counter[Group]) -> list[CountRow]:
    """Return a row for each group: its values, its count and, for pairs, their association.

    The most frequent groups come first, and groups with equal counts are sorted by their values.
    """
    groups = sorted(counts, key=lambda group: ["" if value is None else value for value in group])
    groups.sort(key=counts.__getitem__, reverse=True)
    group_counts = list(map(counts.__getitem__, groups))
    if not groups or len(groups[0]) != 2:
        return [(*group, count) for group, count in zip(groups, group_counts, strict=True)]
    first_values, second_values = zip(*groups, strict=True)
    pair_counts = np.array(group_counts, np.float64)
    measures = measure_association(
        pair_counts,
        _sum_by_value(first_values, pair_counts),
        _sum_by_value(second_values, pair_counts),
    )
    # Adding zero turns -0.0 into 0.0.
    columns = (np.round(measures, _DECIMALS) + 0.0).tolist()
    return list(zip(first_values, second_values, group_counts, *columns, strict=True))


def _sum_by_value(values: Group, counts: Float64Array) -> Float64Array:
    """Return for each element of `values` the sum of the `counts` of all equal elements."""
    value_to_id = {value: index for index, value in enumerate(values)}
    ids = np.array(list(map(value_to_id.__getitem__, values)))
    return np.asarray(np.bincount(ids, counts)[ids], np.float64)


def measure_association(
    pair_counts: Float64Array, first_counts: Float64Array, second_counts: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return each pair's log-likelihood ratio G² and pointwise mutual information in bits.

    Args:
        pair_counts: The number of matches for each of all the distinct pairs of values.
        first_counts: For each pair, the number of matches that have its first value.
        second_counts: For each pair, the number of matches that have its second value.
    """
    total = pair_counts.sum()
    observed = np.array(
        [
            [pair_counts, first_counts - pair_counts],
            [second_counts - pair_counts, total - first_counts - second_counts + pair_counts],
        ]
    )
    expected = observed.sum(axis=1, keepdims=True) * observed.sum(axis=0, keepdims=True) / total
    ratios = np.divide(observed, expected, out=np.ones_like(observed), where=observed > 0)
    return 2 * (observed * np.log(ratios)).sum(axis=(0, 1)), np.log2(ratios[0, 0])
