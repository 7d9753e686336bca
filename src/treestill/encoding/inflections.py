"""The lemmas that an inflection lexicon adds to the treebank's, in a compact stored form."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import repeat
from typing import TYPE_CHECKING

from treestill.corpus.misc import BLANK
from treestill.encoding.lemmas import (
    COMPOUND_SEPARATOR,
    EditRule,
    derive_edit_rule,
    expand_letters,
    fold_lemma,
    remove_compound_separators,
)

if TYPE_CHECKING:
    from treestill.encoding.lexicon import Lexicon

INFLECTED_CLASSES = ("NOUN", "VERB", "ADJ")
"""The word classes that entries without a part of speech may belong to."""

_MIN_EDIT_PRECISION = 0.7
"""An edit that matches the treebank's lemma less often follows another convention."""
_MIN_EDIT_ERRORS = 3
_MAX_ERROR_RATE = 0.06
"""A form's other lemmas count as errors up to this fraction of its occurrences."""
_MAX_OVERRULED_COUNT = 2
_MIN_DOMINANT_COUNT = 5
"""A lemma this frequent in the treebank excludes the homographs that the treebank lacks."""

type PackedInflections = dict[str, dict[str, str]]
"""By word class and edit, the forms that take the edit, joined by tabs.

The edit `2:en` removes two characters and appends `en`. An ambiguous form has several edits,
joined by tabs. The word class `_` has the entries whose part of speech is unknown.
"""
type LemmaCounts = dict[tuple[str, str], Counter[str]]
"""By UPOS and form, the frequency of each lemma in a treebank."""
type _Entries = defaultdict[tuple[str, str], list[str]]
"""By word class and form, the lemmas."""


class PackedEdits(str):
    """The edits of one form, as a type that differs from a lemma's in a table of both."""

    __slots__ = ()


def get_word_class(upos: str) -> str:
    """Return the UPOS under which lexicons list a word: they have no auxiliaries."""
    return "VERB" if upos == "AUX" else upos


def unpack_edits(forms_by_edit: Mapping[str, str]) -> dict[str, str]:
    """Return the `PackedEdits` of each form, given one word class of `PackedInflections`."""
    form_groups = map(str.split, forms_by_edit.values(), repeat("\t"))
    return {
        form: edits
        for edits, forms in zip(map(PackedEdits, forms_by_edit), form_groups, strict=True)
        for form in forms
    }


def apply_edits(form: str, edits: str) -> list[str]:
    """Return the lemmas that the packed `edits` make of `form`, the most frequent first."""
    return [form[:end] + suffix for end, suffix in _parse_edits(edits)]


@lru_cache(maxsize=1 << 14)
def _parse_edits(edits: str) -> list[tuple[int | None, str]]:
    """Return the end of the retained part of the form, and the suffix, of each edit."""
    parts = (edit.partition(":") for edit in edits.split("\t"))
    return [(-int(removed_count) or None, suffix) for removed_count, _, suffix in parts]


def count_lexicon_rules(lexicon: Lexicon) -> Counter[EditRule]:
    """Count, for each edit rule, the pairs of form and lemma in `lexicon` that it serves."""
    return Counter(
        derive_edit_rule(form, lemma)
        for form, analyses in lexicon.analyses.items()
        for lemma in dict.fromkeys(a.lemma for a in analyses if a.tag != BLANK)
    )


def unify_spellings(lemmas: LemmaCounts) -> LemmaCounts:
    """Replace each lemma by its most frequent spelling, such as `Fluss` by `Fluß`.

    Spellings are equivalent if Unicode's case folding says so. Names keep theirs.
    """
    counts: Counter[tuple[str, str]] = Counter()
    for (upos, _), options in lemmas.items():
        counts.update({(get_word_class(upos), lemma): count for lemma, count in options.items()})
    spellings = _choose_spellings(counts)
    unified: LemmaCounts = defaultdict(Counter)
    for (upos, form), options in lemmas.items():
        for lemma, count in options.items():
            unified[upos, form][spellings[get_word_class(upos), lemma]] += count
    return unified


def remove_annotation_errors(
    lemmas: LemmaCounts, lexicon: Lexicon | None, word_classes: Mapping[str, str]
) -> LemmaCounts:
    """Drop the rare lemmas that the treebank itself or `lexicon` contradicts.

    `word_classes` has the word class of each tag that `lexicon` may use.
    """
    analyses = lexicon.analyses if lexicon else {}
    lexicon_lemmas = {
        (word_classes.get(analysis.tag), fold_lemma(analysis.lemma))
        for listed in analyses.values()
        for analysis in listed
    }
    kept: LemmaCounts = {}
    for (upos, form), options in lemmas.items():
        word_class, total = get_word_class(upos), options.total()
        lemma, count = options.most_common(1)[0]
        if total <= _MAX_OVERRULED_COUNT and word_class in ("NOUN", "VERB"):
            is_listed = any(word_classes.get(a.tag) == word_class for a in analyses.get(form, ()))
            is_lemma = (word_class, fold_lemma(lemma)) in lexicon_lemmas
            if is_listed and not is_lemma and COMPOUND_SEPARATOR not in lemma:
                continue
        is_unanimous = total - count <= _MAX_ERROR_RATE * total
        kept[upos, form] = Counter({lemma: count}) if is_unanimous else options
    return kept


def pack_inflections(
    treebank_lemmas: LemmaCounts,
    lexicon: Lexicon | None,
    word_classes: Mapping[str, str],
    base: PackedInflections,
) -> PackedInflections:
    """Return the entries of `lexicon` and `base` that the treebank lacks, in its conventions.

    Each lemma, and each spelling without special letters (`Fluss`), also becomes a form.

    Args:
        treebank_lemmas: The lemmas of the treebank.
        lexicon: An inflection lexicon, if there is one.
        word_classes: The word class of each tag that `lexicon` may use.
        base: The inflections of the model that training continues from.
    """
    treebank: LemmaCounts = defaultdict(Counter)
    lemma_counts: Counter[tuple[str, str]] = Counter()
    for (upos, form), options in treebank_lemmas.items():
        word_class = get_word_class(upos)
        treebank[word_class, form].update(options)
        lemma_counts.update({(word_class, lemma): count for lemma, count in options.items()})
    entries: _Entries = defaultdict(list)
    for word_class, forms_by_edit in base.items():
        for form, edits in unpack_edits(forms_by_edit).items():
            entries[word_class, form] += apply_edits(form, edits)
    for form, analyses in lexicon.analyses.items() if lexicon else ():
        for analysis in analyses:
            entries[word_classes.get(analysis.tag, BLANK), form].append(analysis.lemma)
    _classify_entries(entries, set(lemma_counts))
    _remove_other_conventions(entries, treebank)

    # The treebank's spelling of a lemma outweighs any number of the lexicon's forms.
    weights = Counter({key: count * (len(entries) + 1) for key, count in lemma_counts.items()})
    weights.update((key[0], lemma) for key, lemmas in entries.items() for lemma in set(lemmas))
    for word_class, lemma in weights:
        is_inflected = word_class in INFLECTED_CLASSES or (word_class, lemma) in entries
        if is_inflected and COMPOUND_SEPARATOR not in lemma:
            entries[word_class, lemma].append(lemma)
    for key, options in treebank.items():
        if key in entries or (key[0] != BLANK and expand_letters(key[1]) != key[1]):
            entries[key] = [*options, *entries[key]]
    for (word_class, form), lemmas in list(entries.items()):
        entries.setdefault((word_class, expand_letters(form)), lemmas)

    spellings = _choose_spellings(weights)
    groups: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (word_class, form), lemmas in sorted(entries.items()):
        if lemmas and len(treebank_lemmas.get((word_class, form), ())) != 1:
            distinct = dict.fromkeys(spellings[word_class, lemma] for lemma in lemmas)
            ranked = sorted(distinct, key=lambda lemma: -weights[word_class, lemma])
            if lemma_counts[word_class, ranked[0]] >= _MIN_DOMINANT_COUNT:
                ranked = [o for o in ranked if o == form or lemma_counts[word_class, o]]
            groups[word_class]["\t".join(_encode_edit(form, o) for o in ranked)].append(form)
    return {
        word_class: {edits: "\t".join(forms) for edits, forms in forms_by_edit.items()}
        for word_class, forms_by_edit in groups.items()
    }


def _classify_entries(entries: _Entries, treebank_lemmas: set[tuple[str, str]]) -> None:
    """Move each entry without a part of speech to the word classes that have its lemma."""
    known = treebank_lemmas | {(key[0], lemma) for key in entries for lemma in entries[key]}
    for form in [form for word_class, form in entries if word_class == BLANK]:
        for lemma in entries.pop((BLANK, form)):
            word_classes = [name for name in INFLECTED_CLASSES if (name, lemma) in known]
            for word_class in word_classes or [BLANK]:
                entries[word_class, form].append(lemma)


def _remove_other_conventions(entries: _Entries, treebank: LemmaCounts) -> None:
    """Remove the lemmas whose change of suffix mostly contradicts the treebank.

    For example, a treebank may keep the participle as the lemma of an adjective.
    """

    def describe_change(word_class: str, form: str, lemma: str) -> tuple[str, str, str]:
        length = _count_shared_prefix(form, lemma)
        return word_class, form[length:] if form != lemma else form[-2:], lemma[length:]

    totals: Counter[tuple[str, str, str]] = Counter()
    errors: Counter[tuple[str, str, str]] = Counter()
    for (word_class, form), options in treebank.items():
        gold = {fold_lemma(remove_compound_separators(form, o, word_class)) for o in options}
        for lemma in set(entries.get((word_class, form), ())):
            change = describe_change(word_class, form, lemma)
            totals[change] += 1
            errors[change] += fold_lemma(lemma) not in gold
    unreliable = {
        change
        for change, count in errors.items()
        if count >= _MIN_EDIT_ERRORS and count > (1 - _MIN_EDIT_PRECISION) * totals[change]
    }
    for key, lemmas in list(entries.items()):
        if all(describe_change(*key, lemma) in unreliable for lemma in lemmas):
            del entries[key]


def _choose_spellings(counts: Counter[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Map each pair of word class and lemma to the most frequent equivalent spelling."""
    most_frequent: dict[tuple[str, str], str] = {}
    spellings = {}
    for (word_class, lemma), _ in counts.most_common():
        key = word_class, lemma if word_class == "PROPN" else expand_letters(lemma)
        spellings[word_class, lemma] = most_frequent.setdefault(key, lemma)
    return spellings


def _count_shared_prefix(form: str, lemma: str) -> int:
    pairs = enumerate(zip(form, lemma, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(form), len(lemma)))


def _encode_edit(form: str, lemma: str) -> str:
    length = _count_shared_prefix(form, lemma)
    return f"{len(form) - length}:{lemma[length:]}"
