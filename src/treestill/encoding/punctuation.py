"""Substitution of punctuation and symbols that a treebank lacks by similar ones that it has.

A small treebank may have no `[`, `?!` or `•`, and a model would tag an unseen form as a word.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, filterfalse

import regex

from treestill.corpus.column import Column
from treestill.corpus.sentence import Sentence
from treestill.features.cache import StringCache
from treestill.features.hashing import normalize_form

_PUNCTUATION = regex.compile(r"[\p{P}\p{S}][\p{P}\p{S}\p{M}]*")
_CATEGORY = regex.compile(
    r"""(?<quote>["'`]+$|,,$|<<$|>>$)|(?<dots>\.\.)|(?<opening>\p{Ps})|(?<closing>\p{Pe})
    |(?<dash>\p{Pd}|[*_]{2,}$)  # a rule or emphasis, unlike the symbol `*`
    |(?<currency>\p{Sc})|(?<word>[%‰§&\#@°+=×÷±]$)|(?<emoji>\p{Emoji_Presentation})""",
    regex.VERBOSE,
)
_CACHE_SIZE = 1 << 14
_MIN_COUNT = 3
"""A network does not learn a rarer token, so a frequent one of its category replaces it."""


def learn_punctuation(sentences: Sequence[Sentence]) -> list[str]:
    """Return the normalized punctuation and symbol tokens of `sentences`, most frequent first."""
    forms = chain.from_iterable([sentence.form for sentence in sentences])
    candidates = map(normalize_form, filterfalse(str.isalnum, forms))
    counts = Counter(filter(_PUNCTUATION.fullmatch, candidates))
    frequent = {_get_category(form) for form, count in counts.items() if count >= _MIN_COUNT}
    replaceable = frequent - {None, "word"}
    return [
        form
        for form, count in counts.most_common()
        if count >= _MIN_COUNT or _get_category(form) not in replaceable
    ]


def _get_category(form: str) -> str | None:
    match = _CATEGORY.match(form)
    return match.lastgroup if match else None


class PunctuationSubstitutes:
    """Maps unknown punctuation to the most frequent known token of the same category."""

    def __init__(self, known_punctuation: Sequence[str]) -> None:
        """Index `known_punctuation`, as returned by `learn_punctuation`."""
        self._known = frozenset(known_punctuation)
        self._most_frequent = {
            category: form
            for form in reversed(known_punctuation)
            if (category := _get_category(form))
        }
        self._substitutes = StringCache(self._find_substitute, _CACHE_SIZE)

    def substitute(self, forms: Column) -> Column:
        """Return `forms` with unknown punctuation replaced, or `forms` itself if there is none."""
        values = forms.values.tolist()
        substitutes = {
            form: substitute
            for form in filterfalse(str.isalnum, values)
            if (substitute := self._substitutes[form])
        }
        if not substitutes:
            return forms
        return Column.from_ids(forms.ids, list(map(substitutes.get, values, values, strict=True)))

    def _find_substitute(self, raw_form: str) -> str | None:
        form = normalize_form(raw_form)
        if not _PUNCTUATION.fullmatch(form) or raw_form in self._known or form in self._known:
            return None
        category = _get_category(form)
        if category == "word":  # a symbol that is read as a word is better unknown than a dash
            return None
        if category in self._most_frequent:
            return self._most_frequent[category]
        if form[0] in self._known:
            return form[0]
        return None if category == "currency" else self._most_frequent.get("dash")
