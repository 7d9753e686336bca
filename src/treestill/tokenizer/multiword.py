"""From tokens to words: forms that contain spaces, and multiword tokens."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os.path import commonprefix

from treestill.arrays import IndexArray
from treestill.corpus.sentence import Sentence
from treestill.features.cache import StringCache
from treestill.features.hashing import normalize_form
from treestill.tokenizer.classifier import BoundaryFeatures, Weights, compute_log_odds, fit_weights
from treestill.tokenizer.token_arrays import TokenArrays

_DIGIT = re.compile(r"\d")
_STEM = "\0"
"""In the words of an affix rule, the placeholder for the form without its affix."""
_MIN_STEM_LENGTH = 2
_MAX_AFFIX_LENGTH = 8
_MAX_RARE_COUNT = 3


def _get_key(form: str) -> str:
    return normalize_form(form).lower()


def _mask_digits(key: str) -> str:
    return key if key.isalpha() else _DIGIT.sub("0", key)


@dataclass
class WordRules:
    """The rules for words that are not one token each. Keys are normalized and in lower case."""

    spaced: list[str] = field(default_factory=list)
    """Forms that contain spaces, with 0 for any digit."""
    expansions: dict[str, list[str]] = field(default_factory=dict)
    """The words of each multiword token."""
    ambiguous: list[str] = field(default_factory=list)
    """The keys of `expansions` that are sometimes one word; their neighbours decide."""
    affixes: dict[str, list[str]] = field(default_factory=dict)
    """For unseen forms: `-suffix` or `prefix-`, and the words that such a form expands to."""
    weights: Weights = field(default_factory=dict)

    def iter_affix_expansions(
        self, key: str, word_counts: Mapping[str, int]
    ) -> Iterator[tuple[BoundaryFeatures, list[str]]]:
        """Yield the features and the words of each affix rule that matches `key`."""
        for size in range(1, min(len(key) - _MIN_STEM_LENGTH, _MAX_AFFIX_LENGTH) + 1):
            for affix, stem, edge in (
                ("-" + key[-size:], key[:-size], key[:-size][::-1]),
                (key[:size] + "-", key[size:], key[size:]),
            ):
                if pattern := self.affixes.get(affix):
                    words = [word.replace(_STEM, stem) for word in pattern]
                    is_known = max(words, key=len) in word_counts
                    values = (f"{is_known}", edge[:1], f"{edge[:2]}.", f"{min(len(stem), 5)} long")
                    yield (-1.0, (affix, *(f"{affix} {value}" for value in values))), words


def learn_word_rules(sentences: Sequence[Sentence], word_counts: Mapping[str, int]) -> WordRules:
    """Learn forms with spaces and multiword tokens from `sentences`."""
    rules = WordRules(spaced=_find_spaced_forms(sentences))
    analyses: defaultdict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    keyed_sentences = []
    for sentence in sentences:
        rows = sentence.get_token_rows()
        parts = [sentence.form[r.first - 1 : r.last] if r.last > r.first else [] for r in rows]
        keys = [_get_key(row.form) for row in rows]
        keyed_sentences.append((keys, parts))
        for key, words in zip(keys, parts, strict=True):
            analyses[key][tuple(map(_get_key, words))] += 1

    affix_counts: Counter[tuple[str, tuple[str, ...]]] = Counter()
    for key, counts in analyses.items():
        if expansion := next((words for words, _ in counts.most_common() if words), None):
            rules.expansions[key] = list(expansion)
            affix_counts.update(_derive_affix_rules(key, expansion))
            if () in counts:
                rules.ambiguous.append(key)
    for (affix, pattern), count in affix_counts.most_common():
        if count > 1:
            rules.affixes.setdefault(affix, list(pattern))

    ambiguous = set(rules.ambiguous)
    examples = [
        (_extract_context(key, ["", *keys][index], [*keys, ""][index + 1]), bool(parts[index]))
        for keys, parts in keyed_sentences
        for index, key in enumerate(keys)
        if key in ambiguous
    ]
    if rules.affixes:  # rare forms are the proxy for unseen ones
        examples += [
            (features, tuple(words) in counts)
            for key, counts in analyses.items()
            if counts.total() <= _MAX_RARE_COUNT
            for features, words in rules.iter_affix_expansions(key, word_counts)
        ]
    rules.weights = fit_weights(examples, penalty=0.5, max_size=3000)
    used = {
        example[1][0] for example, _ in examples if compute_log_odds(rules.weights, example) > 0
    }
    rules.affixes = {affix: words for affix, words in rules.affixes.items() if affix in used}
    return rules


def _derive_affix_rules(key: str, words: Sequence[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    if _MIN_STEM_LENGTH <= (size := len(commonprefix([key, words[0]]))) < len(key):
        yield "-" + key[size:], (_STEM + words[0][size:], *words[1:])
    if _MIN_STEM_LENGTH <= (size := len(commonprefix([key[::-1], words[-1][::-1]]))) < len(key):
        yield key[:-size] + "-", (*words[:-1], words[-1][:-size] + _STEM)


def _extract_context(key: str, previous: str, following: str) -> BoundaryFeatures:
    values = ("", f"< {previous}", f"> {following}", f"<< {previous[-2:]}", f">> {following[-2:]}")
    return 0.0, tuple(f"= {key} {value}" for value in values)


def _find_spaced_forms(sentences: Sequence[Sentence]) -> list[str]:
    """Return the token sequences that are one form more often than not."""
    joined_counts = Counter(
        _mask_digits(_get_key(form))
        for sentence in sentences
        for form in sentence.form
        if " " in form
    )
    if not joined_counts:
        return []
    sizes = {form.count(" ") + 1 for form in joined_counts}
    separate_counts: Counter[str] = Counter()
    for sentence in sentences:
        keys = [_mask_digits(_get_key(form)) for form in sentence.form]
        for size in sizes:
            ngrams = (" ".join(keys[start : start + size]) for start in range(len(keys) - size + 1))
            separate_counts.update(ngram for ngram in ngrams if ngram in joined_counts)
    return [form for form, count in joined_counts.items() if count > separate_counts[form]]


class WordSplitter:
    """Applies `WordRules` to tokens."""

    def __init__(self, rules: WordRules, word_counts: Mapping[str, int]) -> None:
        self._rules, self._word_counts = rules, word_counts
        self._ambiguous = frozenset(rules.ambiguous)
        self._spaced = frozenset(rules.spaced)
        self._spaced_parts = frozenset(part for form in rules.spaced for part in form.split(" "))
        self._max_spaced_size = max((form.count(" ") + 1 for form in rules.spaced), default=0)
        self.has_affixes = bool(rules.affixes)
        self.listed_keys = self._spaced_parts.union(rules.expansions)
        """The keys for which `may_expand` or `may_join` is true without an affix rule."""
        self._suffixes = tuple(affix[1:] for affix in rules.affixes if affix[0] == "-")
        self._prefixes = tuple(affix[:-1] for affix in rules.affixes if affix[-1] == "-")
        self._expansions = StringCache(self._expand_form)
        self._keys = StringCache(_get_key)
        self._spaced_keys = StringCache(lambda form: _mask_digits(_get_key(form)))

    def may_expand(self, key: str) -> bool:
        """Return False if a token with this normalized, lower-case form is always one word."""
        return key in self._rules.expansions or (
            self.has_affixes and (key.endswith(self._suffixes) or key.startswith(self._prefixes))
        )

    def may_join(self, key: str) -> bool:
        """Return whether a token with this `key` can be part of a form with spaces."""
        return bool(self._spaced) and _mask_digits(key) in self._spaced_parts

    def join_spaced_forms(self, tokens: TokenArrays, links: list[int]) -> None:
        """Merge the longest runs of `tokens` that are one form, from left to right.

        Args:
            tokens: The tokens, which are changed in place.
            links: The ascending indices of the tokens that can be joined with their successor.
        """
        forms, link_set = list(tokens.forms), set(links)
        spans, joined_forms, previous_end = [], [], 0
        for start in links:
            if start < previous_end:
                continue
            end = start + 2
            while end - 1 in link_set and end - start < self._max_spaced_size:
                end += 1
            parts = [forms[form_id] for form_id in tokens.form_ids[start:end].tolist()]
            keys = [self._spaced_keys[part] for part in parts]
            for size in range(len(parts), 1, -1):
                if " ".join(keys[:size]) in self._spaced:
                    previous_end = start + size
                    spans.append((start, previous_end))
                    joined_forms.append(" ".join(parts[:size]))
                    break
        if spans:
            tokens.merge(spans, joined_forms)

    def expand_tokens(self, tokens: TokenArrays, indices: IndexArray) -> dict[int, list[str]]:
        """Return the words of each multiword token among the tokens at `indices`."""
        forms, keys, expansions = list(tokens.forms), self._keys, {}
        for index, form_id in zip(indices.tolist(), tokens.form_ids[indices].tolist(), strict=True):
            words = self._expansions[forms[form_id]]
            if not words:
                continue
            if (key := keys[forms[form_id]]) in self._ambiguous:
                previous = following = ""
                if not tokens.is_sentence_end[index - 1]:
                    previous = keys[forms[tokens.form_ids[index - 1]]]
                if not tokens.is_sentence_end[index]:
                    following = keys[forms[tokens.form_ids[index + 1]]]
                context = _extract_context(key, previous, following)
                if compute_log_odds(self._rules.weights, context) <= 0:
                    continue
            expansions[index] = words
        return expansions

    def _expand_form(self, form: str) -> list[str] | None:
        key = _get_key(form)
        words = self._rules.expansions.get(key)
        if not words and key not in self._word_counts and form not in self._word_counts:
            candidates = self._rules.iter_affix_expansions(key, self._word_counts)
            scored = [(compute_log_odds(self._rules.weights, f), parts) for f, parts in candidates]
            log_odds, best = max(scored, default=(0.0, []))
            # A form whose length normalization changed cannot be cut at the same indices.
            words = best if log_odds > 0 and len(key) == len(form) and " " not in key else None
        if not words:
            return None
        if "".join(words) == key and len(key) == len(form):
            characters = iter(form)
            return ["".join(next(characters) for _ in word) for word in words]
        if len(form) > 1 and form.isupper():
            return [word.upper() for word in words]
        return [words[0].capitalize(), *words[1:]] if form[0].isupper() else words
