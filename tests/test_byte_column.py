"""Lazily decoded columns equal the lists of strings that they were made from."""

import pickle

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from treestill import TreestillError
from treestill.corpus.byte_column import ByteColumn, TextBuffer
from treestill.corpus.conllu import parse_conllu_block, split_conllu


@example([str(number % 3000) for number in range(5000)])  # with hash collisions
@given(st.lists(st.text("a\0ÿ\U0001f600", max_size=10)))
def test_cells_survive_interning_selection_and_pickling(cells):
    separators = np.cumsum([0, *(len(cell.encode()) + 1 for cell in cells)])
    column = ByteColumn(TextBuffer("\t".join(cells).encode()), separators, np.arange(len(cells)))
    odd_indices = np.arange(1, len(cells), 2)
    assert pickle.loads(pickle.dumps(column.take(odd_indices))).cells == cells[1::2]
    assert column.cells == cells
    assert sorted(column.values) == sorted(set(cells))
    assert column.take(odd_indices).cells == cells[1::2]


@pytest.mark.parametrize("field_index", [3, 5, 7])
@pytest.mark.parametrize("cell", [" a", "a\xa0", "Ä=ä\u3000b", "a\fb"])
def test_whitespace_is_found_in_columns_that_are_never_decoded(field_index, cell):
    valid = ["1", "a b", "ä b", "Ä", "ä b", "Ä=ä", "0", "ä", "1234.1:a", "ä b\x01"]
    invalid = ["2", *valid[1:field_index], cell, *valid[field_index + 1 :]]
    with pytest.raises(TreestillError, match=r"^input:3: white space"):
        parse_conllu_block("\n".join(["# ä b", "\t".join(valid), "\t".join(invalid)]))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("chunk_size", [1, 2, 7])
def test_chunks_can_end_inside_a_character_or_a_line_ending(newline, chunk_size):
    sentence = "# text = ä\n1\tä\t_\t_\t_\t_\t0\troot\t_\t_\n\n"
    data = (3 * sentence).replace("\n", newline).encode()
    chunks = [data[start : start + chunk_size] for start in range(0, len(data), chunk_size)]
    runs = [(run.decode(), line) for run, line in split_conllu(chunks, "input", 5) if run]
    assert "".join(text for text, _ in runs) == 3 * sentence
    assert len(runs) > 1
    for index, (_, line) in enumerate(runs):
        assert line == 1 + sum(text.count("\n") for text, _ in runs[:index])
