"""Maximum spanning trees with exactly one root, projective or not.

Scores are [dependent, head], with 0-based word positions. The diagonal scores a word as the root,
and the root of a decoded tree is its own head.
"""

import numpy as np
from numpy.typing import NDArray

from treestill.arrays import FloatArray, IndexArray


def decode_mst_batch(arcs: FloatArray, lengths: IndexArray) -> IndexArray:
    """Return [sentence, word] heads for contiguous `arcs`, in which padding heads score -inf."""
    sentence_count, width, _ = arcs.shape
    diagonal = arcs.reshape(sentence_count, -1, copy=False)[:, :: width + 1]
    root_scores = diagonal.copy()
    diagonal[:] = -np.inf
    heads: IndexArray = arcs.argmax(axis=2)
    rows = np.arange(heads.size).reshape(heads.shape)
    root_gains = root_scores - np.maximum(arcs.take(rows * width + heads), -1e30)
    diagonal[:] = root_scores
    is_word = rows[0] < lengths[:, None]
    roots = np.where(is_word, root_gains, -np.inf).argmax(axis=1)
    row_offsets = rows[:, :1]
    root_rows = roots[:, None] + row_offsets
    heads.put(root_rows, roots)

    # The greedy choices are the best tree if every word reaches the root, as is usual.
    ancestors = heads + row_offsets
    for _ in range((width - 1).bit_length()):
        ancestors = ancestors.take(ancestors)
    has_cycle = np.logical_or.reduce((ancestors != root_rows) & is_word, axis=1)
    for sentence in has_cycle.nonzero()[0].tolist():
        length = lengths[sentence]
        heads[sentence, :length] = decode_mst(arcs[sentence, :length, :length])
    return heads


def decode_mst(arcs: FloatArray) -> list[int]:
    """Return the heads of the best tree for finite scores: Chu-Liu-Edmonds in quadratic time.

    Every group of words takes its best head outside itself, except the one that gains most as the
    root. That is the greedy step under a penalty on roots just high enough to leave one, and the
    penalty never has to fall, so each cycle can be contracted as usual.
    """
    length = len(arcs)
    if length == 1:
        return [0]
    words = np.arange(length)
    # A contracted group takes over the row of its first member; the last column is for the root.
    scores = np.empty((length, length + 1), np.float32)
    scores[:, :length] = arcs
    scores[:, length] = scores[words, words] = -np.inf
    greedy_heads = scores.argmax(axis=1)  # on a slice, argmax would copy the whole matrix
    scores[:, length] = arcs.diagonal()
    root_gains = (scores[:, length] - scores[words, greedy_heads]).tolist()
    heads: list[int] = greedy_heads.tolist()
    root = root_gains.index(max(root_gains))
    group_of = list(range(length))
    members = [[word] for word in group_of]
    # For each contraction: its groups, their heads, and the group that each outside head enters.
    contractions: list[tuple[list[int], list[int], NDArray[np.int16]]] = []

    rooted: set[int] = set()  # the groups that are known to reach the root
    pending = group_of[::-1]
    while pending:
        path: dict[int, None] = {}
        node = group_of[pending.pop()]
        while node != root and node not in rooted:
            if node not in path:
                path[node] = None
                node = group_of[heads[node]]
                continue
            cycle = [path.popitem()[0]]
            while cycle[-1] != node:
                cycle.append(path.popitem()[0])
            cycle.sort(key=lambda member: -len(members[member]))
            node, cycle_heads = cycle[0], [heads[member] for member in cycle]
            entry_scores = scores[cycle] - scores[cycle, cycle_heads][:, None]
            contractions.append((cycle, cycle_heads, entry_scores.argmax(axis=0).astype(np.int16)))
            merged = entry_scores.max(axis=0)
            merged[np.isinf(entry_scores).any(axis=0)] = -np.inf  # heads inside the group
            for member in cycle[1:]:
                members[node] += members[member]
                for word in members[member]:
                    group_of[word] = node
            scores[node] = merged
            heads[node] = int(merged[:length].argmax())
            root_gains[node] = float(merged[length] - merged[heads[node]])
            if root_gains[node] > root_gains[root]:
                # The former root now takes its best head, so its descendants must be rechecked.
                pending.append(root)
                pending += [member for member in rooted if group_of[member] == member]
                rooted.clear()
                root = node
        rooted.update(path)

    heads[root] = length
    for cycle, cycle_heads, entered_members in reversed(contractions):
        outside_head = heads[cycle[0]]
        for member, head in zip(cycle, cycle_heads, strict=True):
            heads[member] = head
        heads[cycle[entered_members[outside_head]]] = outside_head
    return [word if head == length else head for word, head in enumerate(heads)]
