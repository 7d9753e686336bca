"""The structural rules of Universal Dependencies (validation level 3), as tables of bit masks.

Relations and tags are reduced to the classes that the rules distinguish. A set of relation classes
is an integer with one bit for each.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache

import numpy as np

from treestill.arrays import IndexArray
from treestill.corpus.column import Column
from treestill.corpus.misc import parse_attributes

RELATION_CLASSES = (
    *("other", "root", "nsubj", "csubj", "nsubj:outer", "csubj:outer", "obj", "iobj", "obl"),
    *("vocative", "expl", "dislocated", "advmod", "discourse", "aux", "cop", "mark", "nmod"),
    *("appos", "nummod", "acl", "det", "clf", "case", "conj", "cc", "fixed", "flat", "compound"),
    *("parataxis", "goeswith", "reparandum", "punct"),
)
_RELATION_TO_CLASS = {name: index for index, name in enumerate(RELATION_CLASSES)}
_UPOS_CLASSES = (
    *("other", "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON"),
    *("PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X"),
)
_UPOS_TO_CLASS = {name: index for index, name in enumerate(_UPOS_CLASSES)}

# A tag class is a UPOS class (that of ExtPos, if there is one) followed by these flags.
IS_NOMINAL, IS_NEGATION, _IS_POSSESSIVE, _IS_TYPO, _IS_FRAGMENT = (1 << bit for bit in range(5))
_FLAG_COUNT = 5


def build_relation_mask(names: Iterable[str]) -> int:
    """Return the set of the relation classes `names`."""
    return sum(1 << _RELATION_TO_CLASS[name] for name in set(names))


ALL_RELATIONS = build_relation_mask(RELATION_CLASSES)
PUNCT_CLASS = _RELATION_TO_CLASS["punct"]
OBL_CLASS = _RELATION_TO_CLASS["obl"]
GOESWITH_CLASS = _RELATION_TO_CLASS["goeswith"]
CLAUSE_RELATIONS = build_relation_mask(["cop", "nsubj", "csubj", "nsubj:outer", "csubj:outer"])
"""A word with such a dependent is the predicate of a clause."""

_LEXICAL_UPOS = {"ADJ", "AUX", "DET", "NUM", "PRON", "PROPN"}
_ALLOWED_UPOS = {
    "advmod": {"ADJ", "ADV", "CCONJ", "DET", "PART", "SYM"},
    "aux": {"AUX"},
    "case": set(_UPOS_CLASSES) - _LEXICAL_UPOS,
    "cc": set(_UPOS_CLASSES) - _LEXICAL_UPOS - {"INTJ", "NOUN", "VERB"},
    "cop": {"AUX", "DET", "PRON", "SYM"},
    "det": {"DET", "PRON"},
    "expl": {"DET", "PART", "PRON"},
    "fixed": set(_UPOS_CLASSES) - {"PROPN"},
    "mark": set(_UPOS_CLASSES) - _LEXICAL_UPOS - {"INTJ", "NOUN"},
    "nummod": {"NOUN", "NUM", "SYM"},
    "punct": {"PUNCT"},
}
_FIXED_DEPENDENTS = ("conj", "goeswith", "punct", "reparandum")
_AUXILIARY_DEPENDENTS = (*_FIXED_DEPENDENTS, "cc", "fixed")
_MARKER_DEPENDENTS = (*_AUXILIARY_DEPENDENTS, "advmod", "obl")
_ALLOWED_DEPENDENTS = {
    "aux": _AUXILIARY_DEPENDENTS,
    "case": _MARKER_DEPENDENTS,
    "cc": (*_FIXED_DEPENDENTS, "fixed"),
    "clf": _MARKER_DEPENDENTS,
    "cop": _AUXILIARY_DEPENDENTS,
    "det": (
        *_MARKER_DEPENDENTS,
        *("case", "clf", "compound", "det", "discourse", "flat", "parataxis"),
    ),
    "fixed": _FIXED_DEPENDENTS,
    "goeswith": (),
    "mark": _MARKER_DEPENDENTS,
    "punct": ("punct",),
}
_POSSESSIVE_DEPENDENTS = ("acl", "appos", "nmod")
_NOMINAL_RELATIONS = (
    *("dislocated", "expl", "iobj", "nmod", "nsubj", "nsubj:outer", "obj", "obl", "vocative"),
)
_HEAD_FIRST_RELATIONS = ("appos", "conj", "fixed", "flat", "goeswith")
_UNIQUE_RELATIONS = {"one-subject": ("nsubj", "csubj"), "one-object": ("obj",)}

SPLIT_WORD_RULE = "split-word"
RULE_RELATIONS: dict[str, tuple[str, ...]] = {
    **_UNIQUE_RELATIONS,
    **{f"head-first:{name}": (name,) for name in _HEAD_FIRST_RELATIONS},
    **{f"leaf:{name}": (name,) for name in _ALLOWED_DEPENDENTS},
    **{f"upos:{name}": (name,) for name in _ALLOWED_UPOS},
    "punctuation-relation": ("punct",),
    "projective-punctuation": ("punct",),
    "no-oblique-of-nominal": ("obl",),
    SPLIT_WORD_RULE: ("goeswith",),
}
"""The name of each rule, as a model stores it, and the relations that it is about."""


def classify_relation(relation: str) -> int:
    """Return the class of `relation`, an index into `RELATION_CLASSES`."""
    return _RELATION_TO_CLASS.get(relation) or _RELATION_TO_CLASS.get(relation.split(":")[0], 0)


@lru_cache(maxsize=1 << 13)
def classify_tag(upos: str, feats: str) -> int:
    """Return the class of a word's tag. No rule applies to a UPOS that is not one of UD's."""
    features = parse_attributes(feats)
    if upos not in _UPOS_TO_CLASS:
        return _IS_POSSESSIVE | _IS_TYPO | _IS_FRAGMENT
    return (
        _UPOS_TO_CLASS.get(features.get("ExtPos", upos), 0) << _FLAG_COUNT
        | IS_NOMINAL * (upos in ("NOUN", "PRON", "PROPN"))
        | IS_NEGATION * (upos in ("ADV", "PART") and features.get("Polarity") == "Neg")
        | _IS_POSSESSIVE * (features.get("Poss") == "Yes")
        | _IS_TYPO * (features.get("Typo") == "Yes")
        | _IS_FRAGMENT * (upos == "X" and not features)
    )


def classify_tags(upos: Column, feats: Column) -> IndexArray:
    """Return the tag class of each word."""
    return np.fromiter(map(classify_tag, upos.cells, feats.cells, strict=True), np.intp, len(upos))


class TreeRules:
    """The masks of relation classes that a set of rules allows.

    Attributes:
        by_tag: By a word's tag class, the relations that it may have.
        by_head: By whether a word is a negation, its head's relation class and its head's tag
            class, the relations that it may have.
        negation_offsets: By a word's tag class, the start of its half of the flattened `by_head`.
        before_head: The relations of a word that precedes its head.
        unique_groups: By relation class, the relations of which a head has at most one, or 0.
        unique_group_ids: By relation class, a number below 4 for its group, or 0.
        nominal_relations: The relations of a nominal that may have no `obl`.
        projective_punctuation: Whether punctuation must be projective.
        split_words: Whether `goeswith` must join adjacent words, whose lemma is the first one's.
    """

    def __init__(self, names: Collection[str]) -> None:
        """Build the tables for the rules `names`, which are keys of `RULE_RELATIONS`."""
        tag_classes = np.arange(len(_UPOS_CLASSES) << _FLAG_COUNT)
        upos = np.array(_UPOS_CLASSES).repeat(1 << _FLAG_COUNT)
        self.projective_punctuation = "projective-punctuation" in names
        self.split_words = SPLIT_WORD_RULE in names

        by_upos = [ALL_RELATIONS] * len(_UPOS_CLASSES)
        for relation, allowed in _ALLOWED_UPOS.items():
            if f"upos:{relation}" in names:
                for name in set(_UPOS_CLASSES) - allowed - {"other"}:
                    by_upos[_UPOS_TO_CLASS[name]] &= ~build_relation_mask([relation])
        if "punctuation-relation" in names:
            by_upos[_UPOS_TO_CLASS["PUNCT"]] &= build_relation_mask(["punct", "root"])
        self.by_tag = np.array(by_upos, np.int64).repeat(1 << _FLAG_COUNT)

        self.by_head = np.full(
            (2, len(RELATION_CLASSES), len(tag_classes)), ALL_RELATIONS, np.int64
        )
        self.negation_offsets = (tag_classes & IS_NEGATION > 0) * self.by_head[0].size
        for relation, dependents in _ALLOWED_DEPENDENTS.items():
            if f"leaf:{relation}" in names:
                masks = self.by_head[:, _RELATION_TO_CLASS[relation]]
                masks[:] = build_relation_mask(dependents)
                if relation != "punct":
                    masks[1] |= build_relation_mask(["advmod"])
                if relation == "det":
                    is_possessive = tag_classes & _IS_POSSESSIVE > 0
                    masks[:, is_possessive] |= build_relation_mask(_POSSESSIVE_DEPENDENTS)
        if "upos:fixed" in names:
            self.by_head[:, :, upos == "PROPN"] &= ~build_relation_mask(["fixed"])
        if self.split_words:
            self.by_tag[tag_classes & _IS_FRAGMENT == 0] &= ~(1 << GOESWITH_CLASS)
            self.by_head[:, :, tag_classes & _IS_TYPO == 0] &= ~(1 << GOESWITH_CLASS)

        head_first = [name for name in _HEAD_FIRST_RELATIONS if f"head-first:{name}" in names]
        self.before_head = ALL_RELATIONS & ~build_relation_mask(head_first)
        self.unique_groups = [0] * len(RELATION_CLASSES)
        for rule, relations in _UNIQUE_RELATIONS.items():
            if rule in names:
                for relation in relations:
                    self.unique_groups[_RELATION_TO_CLASS[relation]] = build_relation_mask(
                        relations
                    )
        distinct_groups = sorted({0, *self.unique_groups})
        self.unique_group_ids = np.array(list(map(distinct_groups.index, self.unique_groups)))
        has_oblique_rule = "no-oblique-of-nominal" in names
        self.nominal_relations = build_relation_mask(_NOMINAL_RELATIONS) if has_oblique_rule else 0
