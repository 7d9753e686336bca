"""Lookup of listed lemmas, in the treebank's table and then in the inflection lexicon's."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from treestill.corpus.misc import BLANK
from treestill.encoding.inflections import (
    INFLECTED_CLASSES,
    PackedEdits,
    PackedInflections,
    apply_edits,
    get_word_class,
    unpack_edits,
)
from treestill.encoding.lemmas import expand_letters

_MIN_PREFIX_LENGTH = 2
_MIN_SUFFIX_LENGTH = 4
_MAX_SUFFIX_LENGTH = 20
_MIN_STEM_LENGTH = 4
_MAX_ENDING_LENGTH = 3


def get_suffix_starts(form: str) -> range:
    """Return the indices at which the last part of a compound may start, longest part first."""
    first = max(len(form) - _MAX_SUFFIX_LENGTH, _MIN_PREFIX_LENGTH)
    return range(first, len(form) - _MIN_SUFFIX_LENGTH + 1)


class LemmaIndex:
    """The listed lemmas of forms, by UPOS. A word class is unpacked on first use."""

    def __init__(self, lexicon: Mapping[str, dict[str, str]], packed: PackedInflections) -> None:
        """Wrap the fields `lexicon` and `inflections` of a model's labels."""
        self._lexicon, self._packed = lexicon, packed
        self._tables: dict[str, dict[str, str]] = {}
        """By UPOS and form, the treebank's lemma, or else the lexicon's `PackedEdits`."""

    def find_lemmas(self, form: str, upos: str) -> Sequence[str]:
        """Return the lemmas of `form`, or else of its spelling in another case or without `ß`."""
        table = self._tables.get(upos) or self._load_table(upos)
        if form in table:
            return _get_lemmas(table, form)
        if upos == "PROPN":  # a name keeps its spelling
            return ()
        if (lower := form.lower()) != form and lower in table:
            return _get_lemmas(table, lower)
        if (
            upos in INFLECTED_CLASSES
            and (capital := form.capitalize()) != form
            and capital in table
        ):
            return _get_lemmas(table, capital)
        if not form.isascii() and (expanded := expand_letters(form)) != form:
            return self.find_lemmas(expanded, upos)
        return ()

    def find_unclassified_lemmas(self, form: str, ignore_case: bool) -> Sequence[str]:
        """Return the lemmas that the lexicon lists for `form` without a part of speech."""
        edits = self._unclassified_edits
        if ignore_case and not form.islower() and form not in edits:
            form = form.lower()
        return apply_edits(form, edits[form]) if form in edits else ()

    def find_spelling(self, lemma: str, upos: str) -> str:
        """Return the listed spelling of `lemma`, or an empty string if it is no listed lemma."""
        table = self._tables.get(upos) or self._load_table(upos)
        expanded = expand_letters(lemma)
        if expanded in table:
            for listed in _get_lemmas(table, expanded):
                if expand_letters(listed) == expanded:
                    return listed
        return ""

    def find_suffix(self, form: str, upos: str, capitalize: bool) -> tuple[int, Sequence[str]]:
        """Return the start and the lemmas of the longest listed suffix of the lower-case `form`."""
        table = self._tables.get(upos) or self._load_table(upos)
        for start in get_suffix_starts(form):
            suffix = form[start:].capitalize() if capitalize else form[start:]
            if suffix in table:
                return start, _get_lemmas(table, suffix)
        return 0, ()

    def find_by_stem(self, form: str, upos: str) -> Sequence[str]:
        """Return the lemmas of the longest listed form that `form` extends by a short ending."""
        table = self._tables.get(upos) or self._load_table(upos)
        form = form.lower()
        shortest = max(len(form) - _MAX_ENDING_LENGTH, _MIN_STEM_LENGTH)
        for length in range(len(form) - 1, shortest - 1, -1):
            if form[:length] in table:
                return _get_lemmas(table, form[:length])
        return ()

    @cached_property
    def _unclassified_edits(self) -> dict[str, str]:
        return unpack_edits(self._packed.get(BLANK, {}))

    def _load_table(self, upos: str) -> dict[str, str]:
        lemmas, word_class = self._lexicon.get(upos, {}), get_word_class(upos)
        if word_class != upos:
            table = (self._tables.get(word_class) or self._load_table(word_class)) | lemmas
        elif upos in self._packed:
            table = unpack_edits(self._packed[upos])
            table.update(lemmas)
        else:
            table = lemmas
        if table:  # a kept tag that the model lacks must not grow the cache
            self._tables[upos] = table
        return table


def _get_lemmas(table: dict[str, str], form: str) -> Sequence[str]:
    entry = table[form]
    return apply_edits(form, entry) if type(entry) is PackedEdits else (entry,)
