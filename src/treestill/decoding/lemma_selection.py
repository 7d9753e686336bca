"""The choice of one word's lemma, from tables, edit rules and a vocabulary of known words."""

from collections.abc import Collection, Container, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from operator import itemgetter, not_
from unicodedata import is_normalized

import numpy as np

from treestill.arrays import FloatArray
from treestill.decoding.lemma_index import LemmaIndex, get_suffix_starts
from treestill.encoding.inflections import INFLECTED_CLASSES
from treestill.encoding.labels import Labels
from treestill.encoding.lemmas import (
    COMPOUND_SEPARATOR,
    IDENTITY_RULE,
    EditRule,
    apply_edit_rule,
    expand_ligatures,
    fold_lemma,
    normalize_nfc,
    remove_compound_separators,
)

_KNOWN_WORD_MARGIN = 2.0
"""A rule whose lemma is a known word beats a rule that scores up to this much more."""
_KNOWN_LEMMA_MARGIN = 4.0
"""Likewise for a rule whose lemma is listed as a lemma of the word's class."""
_LISTED_LEMMA_MARGIN = 8.0
"""Likewise for a rule that gives one of the listed lemmas of the form."""
_UNSORTED_RULE_COUNT = 8
_MIN_SEPARATED_FRACTION = 0.01
_INFLECTED_UPOS = frozenset({*INFLECTED_CLASSES, "AUX"})
_MIN_NEW_PART_LENGTH = 4
"""A shorter part of a compound must be one that the treebank has in a compound."""
_SOFT_HYPHEN = "\u00ad"

type Decision = tuple[str, float]
"""A lemma, which is final if no other rule scores less than this margin below the best."""
_UNDECIDED: Decision = "", np.inf


@dataclass(slots=True)
class AmbiguousWord:
    """A form and UPOS whose lemma depends on the scores of the edit rules."""

    form: str
    upos: str
    normalized: str
    """The form in the treebank's typography."""
    listed: Sequence[str]
    """The lemmas that the inflection table allows, if it has the form."""
    decisions: dict[int, Decision]
    """The caller's cache of `LemmaSelector.apply_best_rule`, by rule id."""


class _KnownWords:
    """The lower-cased words of a vocabulary and lemmas of a treebank, indexed on first use."""

    def __init__(self, lexicon: Mapping[str, dict[str, str]], vocabulary: Collection[str]) -> None:
        self._lexicon, self._vocabulary = lexicon, vocabulary

    def __contains__(self, word: object) -> bool:
        return word in self._words or word in self.lemmas

    @cached_property
    def lemmas(self) -> set[str]:
        lemmas = chain.from_iterable(entries.values() for entries in self._lexicon.values())
        return set(map(str.lower, lemmas))

    @cached_property
    def _words(self) -> Container[str]:
        if isinstance(self._vocabulary, Set):  # in lower case, as `StaticVectors.vocabulary` is
            return self._vocabulary
        return set(map(str.lower, self._vocabulary))


class LemmaSelector:
    """Chooses lemmas by the treebank's table and the edit rules, as model formats 1 to 3 do.

    The three public methods are tried in order, until one gives a final lemma.
    """

    def __init__(self, labels: Labels, vocabulary: Collection[str]) -> None:
        """Create a selector. `vocabulary` has the frequent words of a large text."""
        self._lexicon, self._rules, self._vocabulary = labels.lexicon, labels.rules, vocabulary
        self._known_words = _KnownWords(labels.lexicon, vocabulary)

    def look_up(self, form: str, upos: str) -> str | AmbiguousWord:
        """Return the lemma if it depends on no rule, or else the word for the next methods."""
        normalized = self._normalize_form(form)
        lemma = self._look_up_in_treebank(normalized, upos)
        return lemma or AmbiguousWord(form, upos, normalized, (), {})

    def apply_best_rule(self, word: AmbiguousWord, rule_id: int) -> Decision:
        """Return the lemma if `rule_id` scores best, and the margin that makes it final."""
        lemma, is_known = self._apply_rule(word.normalized, rule_id)
        if is_known:
            return lemma, 0.0
        if not lemma:
            return _UNDECIDED
        lemma = self._lemmatize_by_suffix(normalize_nfc(word.form), word.upos, lemma)
        return lemma, _KNOWN_WORD_MARGIN

    def rerank_rules(self, word: AmbiguousWord, scores: FloatArray, decision: Decision) -> str:
        """Return a better lemma than the best rule's `decision`, if a rule in its margin has one.

        If the best rule does not apply, the next that does takes its role.
        """
        ranking = _rank_rules(scores)
        best_id = next(ranking)
        while not decision[0]:
            if (best_id := next(ranking, -1)) < 0:
                return self._lemmatize_without_rule(word)
            decision = self.apply_best_rule(word, best_id)
        min_score = scores[best_id] - decision[1]
        for rule_id in ranking:
            if scores[rule_id] <= min_score:
                break
            lemma, is_known = self._apply_rule(word.normalized, rule_id)
            if lemma and (listed := self._match_alternative(word, lemma)):
                return listed
            is_close = is_known and scores[rule_id] > scores[best_id] - _KNOWN_WORD_MARGIN
            if is_close and decision[1] < _LISTED_LEMMA_MARGIN:
                return lemma
        return decision[0]

    def _look_up_in_treebank(self, form: str, upos: str) -> str:
        """Return the treebank's lemma, `form` if it is an address, or else an empty string."""
        entries = self._lexicon.get(upos, {})
        if lemma := entries.get(form) or entries.get(form.lower()):
            return lemma
        return form if _is_address(form) else ""

    def _match_alternative(self, word: AmbiguousWord, lemma: str) -> str:
        """Return the listed spelling of `lemma` if the tables support it as that of `word`."""
        return ""

    def _lemmatize_without_rule(self, word: AmbiguousWord) -> str:
        form = normalize_nfc(word.form)
        return self._lemmatize_by_suffix(form, word.upos, form)

    @cached_property
    def _compound_parts(self) -> set[str]:
        compounds = [lemma for lemma in self._known_words.lemmas if COMPOUND_SEPARATOR in lemma]
        return {part for lemma in compounds for part in lemma.split(COMPOUND_SEPARATOR)}

    @cached_property
    def _keeps_inner_capitals(self) -> bool:
        kept = []
        for entries in self._lexicon.values():
            # This filter excludes plain lower-case and capitalized words without a Python call.
            has_lower_tail = map(str.islower, map(itemgetter(slice(1, None)), entries))
            unusual = compress(entries, map(not_, has_lower_tail))
            kept += [_has_inner_capital(entries[f]) for f in unusual if _has_inner_capital(f)]
        return 2 * sum(kept) > len(kept)

    @cached_property
    def _apostrophes(self) -> tuple[str, str]:
        """The rarer and the more frequent apostrophe of the treebank."""
        forms = "".join(map("".join, self._lexicon.values()))
        rare, frequent = sorted("’'", key=forms.count)
        return rare, frequent

    def _normalize_form(self, form: str) -> str:
        if not form.isascii():
            form = normalize_nfc(form).replace(_SOFT_HYPHEN, "") or form
        has_apostrophe = "'" in form or "’" in form
        return form.replace(*self._apostrophes) if has_apostrophe and len(form) > 1 else form

    def _apply_rule(self, form: str, rule_id: int) -> tuple[str, bool]:
        """Return the lemma (empty if the rule does not apply), and whether it is a known word."""
        rule = self._rules[rule_id]
        if not form[1:].islower() and _has_inner_capital(form) and self._keeps_inner_capitals:
            rule = rule._replace(casing="keep")
        lemma = apply_edit_rule(rule, form, self._known_words)
        if not lemma:
            return "", False
        lower = lemma.lower()
        if lower in self._known_words or not self._vocabulary:
            return lemma, True
        if COMPOUND_SEPARATOR not in lemma or COMPOUND_SEPARATOR in form:
            return lemma, False
        return (lemma, True) if self._is_compound(lower.split(COMPOUND_SEPARATOR)) else ("", False)

    def _is_compound(self, parts: list[str]) -> bool:
        """Return whether all `parts` are words, and not the short fragments of a large text."""
        return all(
            part in self._known_words
            and not part.endswith("-")
            and (len(part) >= _MIN_NEW_PART_LENGTH or part in self._compound_parts)
            for part in parts
        )

    def _lemmatize_by_suffix(self, form: str, upos: str, default: str) -> str:
        """Inflect `form` like its longest suffix in the treebank, if that gives a known word."""
        entries, lower = self._lexicon.get(upos, {}), form.lower()
        for start in get_suffix_starts(lower):
            suffix = lower[start:]
            if listed := entries.get(suffix) or entries.get(suffix.capitalize()):
                lemma = lower[:start] + listed.lower()
                if lemma not in self._known_words or default[1:] != default[1:].lower():
                    break
                return lemma if default.islower() else lemma.capitalize()
        return default


class LexiconLemmaSelector(LemmaSelector):
    """Also consults the inflection table, and gives all spellings of a word the same lemma."""

    def __init__(self, labels: Labels, vocabulary: Collection[str]) -> None:
        """Create a selector. `vocabulary` has the frequent words of a large text."""
        super().__init__(labels, vocabulary)
        self._rules = [_clean_rule(rule) for rule in labels.rules]
        self._index = LemmaIndex(labels.lexicon, labels.inflections)
        nouns = labels.lexicon.get("NOUN", {})
        separator_count = "".join(nouns.values()).count(COMPOUND_SEPARATOR)
        self._separates_compounds = separator_count > _MIN_SEPARATED_FRACTION * len(nouns)

    def look_up(self, form: str, upos: str) -> str | AmbiguousWord:
        """Return the lemma if it depends on no rule, or else the word for the next methods."""
        normalized = self._normalize_form(form)
        listed = self._index.find_lemmas(normalized, upos)
        # Where the treebank separates compounds, only a rule can spell a lexicon's lemma.
        if (not form.isalpha() and _is_address(form)) or (
            self._separates_compounds and len(listed) == 1
        ):
            lemma = self._look_up_in_treebank(normalized, upos)
        else:
            lemma = listed[0] if len(listed) == 1 else ""
        return lemma or AmbiguousWord(form, upos, normalized, listed, {})

    def apply_best_rule(self, word: AmbiguousWord, rule_id: int) -> Decision:
        """Return the lemma if `rule_id` scores best, and the margin that makes it final."""
        form, upos = word.normalized, word.upos
        lemma, is_known = self._apply_rule(form, rule_id)
        if not lemma:
            return _UNDECIDED
        if listed := word.listed:
            match = _match_lemma(form, upos, lemma, listed)
            return (match, 0.0) if match else (listed[0], _LISTED_LEMMA_MARGIN)
        if upos not in _INFLECTED_UPOS:
            return lemma, 0.0 if is_known else _KNOWN_WORD_MARGIN
        unclassified = self._index.find_unclassified_lemmas(form, lemma.islower())
        if unclassified and (match := _match_lemma(form, upos, lemma, unclassified)):
            return match, 0.0
        if unclassified and upos != "ADJ":  # the lemma listed for a participle is a verb
            return unclassified[0], 0.0
        spelling = self._index.find_spelling(lemma, upos)
        if spelling or is_known:
            return spelling or lemma, 0.0
        if unclassified:
            return unclassified[0], _KNOWN_LEMMA_MARGIN
        if upos in ("VERB", "AUX") and (listed := self._index.find_by_stem(form, upos)):
            return listed[0], _KNOWN_LEMMA_MARGIN
        return self._lemmatize_compound(form, upos, lemma), _KNOWN_LEMMA_MARGIN

    def _lemmatize_without_rule(self, word: AmbiguousWord) -> str:
        return next(iter(word.listed), word.normalized)

    def _match_alternative(self, word: AmbiguousWord, lemma: str) -> str:
        """Return the listed spelling of `lemma` if the tables support it as that of `word`."""
        form, upos, listed = word.normalized, word.upos, word.listed
        if listed or upos not in _INFLECTED_UPOS:
            return _match_lemma(form, upos, lemma, listed)
        unclassified = self._index.find_unclassified_lemmas(form, lemma.islower())
        return _match_lemma(form, upos, lemma, unclassified) or self._index.find_spelling(
            lemma, upos
        )

    def _normalize_form(self, form: str) -> str:
        if form.isalnum() and (form.isascii() or is_normalized("NFKC", form)):
            return form
        return expand_ligatures(super()._normalize_form(form))

    def _lemmatize_compound(self, form: str, upos: str, default: str) -> str:
        """Inflect `form` like its longest listed suffix, unless `default` ends in a lemma there."""
        lower = form.lower()
        if len(lower) != len(form) or COMPOUND_SEPARATOR in default:
            return default
        is_capitalized = default[0].isupper()
        start, lemmas = self._index.find_suffix(lower, upos, is_capitalized)
        if not lemmas or default[:start].lower() != lower[:start]:
            return default
        suffix = default[start:]
        if suffix.casefold() in map(fold_lemma, lemmas):
            return default
        if suffix.lower() != lower[start:] and self._index.find_spelling(
            suffix.capitalize() if is_capitalized else suffix, upos
        ):
            return default
        listed = lemmas[0].replace(COMPOUND_SEPARATOR, "")
        return default[:start] + (listed.capitalize() if suffix[:1].isupper() else listed.lower())


def _clean_rule(rule: EditRule) -> EditRule:
    """Drop the alternatives that a rule from an earlier release appends, as in `e|Stunden`."""
    if "|" not in rule.new_prefix + rule.new_inner + rule.new_suffix:
        return rule
    if "|" in rule.new_prefix + rule.new_inner:
        return IDENTITY_RULE
    return rule._replace(new_suffix=rule.new_suffix.partition("|")[0])


def _rank_rules(scores: FloatArray) -> Iterator[int]:
    """Yield rule ids by descending score. Most callers stop early, so sorting is deferred."""
    remaining = scores.copy()
    for _ in range(min(_UNSORTED_RULE_COUNT, len(scores))):
        rule_id = int(remaining.argmax())
        yield rule_id
        remaining[rule_id] = -np.inf
    yield from np.argsort(-scores, kind="stable")[_UNSORTED_RULE_COUNT:].tolist()


def _match_lemma(form: str, upos: str, lemma: str, listed: Sequence[str]) -> str:
    """Return the one of `listed` that `lemma` spells, with its separators, or an empty string."""
    if lemma in listed:
        return lemma
    folded = remove_compound_separators(form, lemma, upos).casefold()
    for option in listed:
        if folded == option.casefold():
            return lemma if COMPOUND_SEPARATOR in lemma else option
    return ""


def _is_address(form: str) -> bool:
    return "@" in form or "://" in form


def _has_inner_capital(form: str) -> bool:
    """Return whether `form` is like `McCurry` or `EU-land`, but not all upper case."""
    return form[1:] != form[1:].lower() and not form.isupper()
