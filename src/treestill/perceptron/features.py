"""Feature templates and their hashes. Both are part of the model format.

A template is a conjunction of slots such as `h.upos` or `m+1.form`. A slot names a role, an offset
from it and an attribute. The roles are the head `h`, the dependent (modifier) `m` and a sibling or
grandchild `c`; a tagger has only `m`.
"""

import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple
from zlib import crc32

import numpy as np

from treestill.arrays import IndexArray, Int64Array, UInt32Array
from treestill.corpus.sentence import Sentence
from treestill.features.cache import StringCache
from treestill.features.hashing import hash_word_features
from treestill.jit import jit_inline

TABLE_BITS = 22
MAX_CLASSES = 1 << 14
TABLE_SIZE = (1 << TABLE_BITS) + MAX_CLASSES
"""A feature's weights for all classes are consecutive, starting at the index of its hash."""
PADDING = 3
"""The number of rows between sentences. The last one before a sentence stands for its root."""

_SPELLING_COLUMNS = {
    "form": 0,
    "shape": 2,
    **{f"suffix{length}": 3 + length for length in range(1, 7)},
    **{f"prefix{length}": 9 + length for length in range(1, 5)},
}
"""The column of `hash_word_features` for each attribute that depends only on the form."""
ATTRIBUTES = ("label", "coarse", *_SPELLING_COLUMNS, "lemma", "upos", "xpos", "feats", "supertag")
"""`label` and `coarse` are the class and the coarse class that a tagger has just predicted."""
LABEL, COARSE, FORM, UPOS = map(ATTRIBUTES.index, ("label", "coarse", "form", "upos"))

# The layout of a compiled template: a header, then a role, an offset and an attribute per slot.
_SALT, _USES_DISTANCE, _SLOT_COUNT = 0, 1, 2
_HEADER_WIDTH, _SLOT_WIDTH, _MAX_SLOTS = 3, 3, 5
SLOT_OFFSETS = slice(_HEADER_WIDTH + 1, None, _SLOT_WIDTH)
"""The columns of a compiled template that hold the offsets of its slots."""

_SLOT = re.compile(r"([hmc])([+-]\d)?\.(\w+)")
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_STRING_HASHES = StringCache(lambda value: crc32(value.encode("utf-8", "surrogatepass")))


class AttributeTable(NamedTuple):
    """The hashed attributes of a batch of sentences, with `PADDING` zero rows around each.

    Attributes:
        attributes: [row, attribute] hashes, in the order of `ATTRIBUTES`.
        starts: [sentence] rows of the first words.
        lengths: [sentence] word counts.
    """

    attributes: UInt32Array
    starts: IndexArray
    lengths: IndexArray


def compile_templates(text: str, seed: int) -> Int64Array:
    """Compile the templates in `text`, separated by commas or newlines, to one row each."""
    sources = [source.strip() for source in re.split(r"[,\n]", text) if source.strip()]
    templates = np.zeros((len(sources), _HEADER_WIDTH + _SLOT_WIDTH * _MAX_SLOTS), np.int64)
    for template, source in zip(templates, sources, strict=True):
        slots = [
            ("hmc".index(role), int(offset or 0), ATTRIBUTES.index(attribute))
            for role, offset, attribute in _SLOT.findall(source)
        ]
        template[_SALT] = crc32(source.encode(), seed)
        template[_USES_DISTANCE] = "distance" in source
        template[_SLOT_COUNT] = len(slots)
        template[_HEADER_WIDTH : _HEADER_WIDTH + _SLOT_WIDTH * len(slots)] = np.ravel(slots)
    return templates


def get_word_rows(lengths: IndexArray) -> IndexArray:
    """Return the row of each word in an `AttributeTable` of sentences with these `lengths`."""
    padding_counts = np.repeat(np.arange(len(lengths)) + 1, lengths)
    return np.arange(len(padding_counts), dtype=np.intp) + PADDING * padding_counts


def build_attribute_table(sentences: Sequence[Sentence], columns: Sequence[str]) -> AttributeTable:
    """Hash the forms and the `columns` of `sentences`. All other attributes are zero."""
    lengths = np.array([len(sentence) for sentence in sentences], np.intp)
    starts = (lengths + PADDING).cumsum() - lengths
    rows = get_word_rows(lengths)
    attributes = np.zeros((len(rows) + PADDING * (len(lengths) + 1), len(ATTRIBUTES)), np.uint32)
    form_to_id: dict[str, int] = {}
    forms = chain.from_iterable(sentence.form for sentence in sentences)
    form_ids = [form_to_id.setdefault(form, len(form_to_id)) for form in forms]
    spelling = hash_word_features(list(form_to_id), 1 << 32)[:, list(_SPELLING_COLUMNS.values())]
    attributes[rows, FORM : FORM + len(_SPELLING_COLUMNS)] = spelling[form_ids]
    for column in columns:
        values = chain.from_iterable(getattr(sentence, column) for sentence in sentences)
        attributes[rows, ATTRIBUTES.index(column)] = list(map(_STRING_HASHES.__getitem__, values))
    return AttributeTable(attributes, starts, lengths)


@jit_inline
def mix_hash(state: np.uint64, value: int) -> np.uint64:
    """Combine `value` into the hash `state`."""
    mixed = (state ^ np.uint64(value)) * _HASH_MULTIPLIER
    return mixed ^ (mixed >> np.uint64(32))


@jit_inline
def get_weight_index(state: np.uint64) -> int:
    """Return the index of the first weight of the feature with the hash `state`."""
    return int(np.int64((state * _HASH_MULTIPLIER) >> np.uint64(64 - TABLE_BITS)))


@jit_inline
def extract_features(
    features: IndexArray,
    templates: Int64Array,
    attributes: UInt32Array,
    head_row: int,
    dependent_row: int,
    third_row: int,
    context: int,
    distance: int,
) -> int:
    """Write the weight index of each template to `features`, and return the count.

    `context`, such as the direction of an arc, is hashed into every feature; `distance` only into
    the templates that name it.
    """
    for index in range(len(templates)):
        template_distance = templates[index, _USES_DISTANCE] * distance
        state = mix_hash(np.uint64(templates[index, _SALT]), context + (template_distance << 8))
        slots_end = _HEADER_WIDTH + _SLOT_WIDTH * templates[index, _SLOT_COUNT]
        for slot in range(_HEADER_WIDTH, slots_end, _SLOT_WIDTH):
            role = templates[index, slot]
            row = head_row if role == 0 else dependent_row if role == 1 else third_row
            offset, attribute = templates[index, slot + 1], templates[index, slot + 2]
            state = mix_hash(state, attributes[row + offset, attribute])
        features[index] = get_weight_index(state)
    return len(templates)
