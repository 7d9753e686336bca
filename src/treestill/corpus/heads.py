"""Conversions and checks for arrays of dependency heads.

CoNLL-U heads are 1-based, with 0 for the root and `NO_HEAD` for a blank cell. Networks and the MST
decoder use encoded heads: 0-based positions in the sentence, where the root is its own head.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from treestill.arrays import IndexArray

NO_HEAD = -1


def encode_heads(heads: IndexArray, positions: IndexArray, missing: int = NO_HEAD) -> IndexArray:
    """Encode the CoNLL-U `heads` of the words at 0-based `positions`; blank becomes `missing`."""
    return np.where(heads > 0, heads - 1, np.where(heads == 0, positions, missing))


def decode_heads(encoded_heads: IndexArray, positions: IndexArray) -> IndexArray:
    """Return the CoNLL-U heads for the `encoded_heads` of the words at 0-based `positions`."""
    return np.where(encoded_heads == positions, 0, encoded_heads + 1)


def find_cycles(heads: Sequence[int]) -> Iterator[list[int]]:
    """Yield each cycle in one sentence's CoNLL-U `heads`, as a list of 1-based word ids."""
    visited_from = [0] * (len(heads) + 1)
    for origin in range(1, len(heads) + 1):
        path, word_id = [], origin
        while word_id > 0 and not visited_from[word_id]:
            visited_from[word_id] = origin
            path.append(word_id)
            word_id = heads[word_id - 1]
        if word_id > 0 and visited_from[word_id] == origin:
            yield path[path.index(word_id) :]
