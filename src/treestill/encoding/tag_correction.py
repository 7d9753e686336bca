"""Correction of a teacher's tags by an inflection lexicon, in the treebank's conventions.

The forms that the lexicon shares with the treebank show which of its features are reliable, which
treebank tag stands for each of its tags, and which ambiguity classes it lists completely.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from treestill.corpus.block import SentenceBlock
from treestill.corpus.misc import BLANK, parse_attributes
from treestill.corpus.sentence import Sentence
from treestill.encoding.inflections import get_word_class
from treestill.encoding.lemmas import fold_lemma
from treestill.encoding.lexicon import Analysis, Lexicon, format_features

_CACHE_SIZE = 1 << 19
_MIN_FEATURE_AGREEMENT = 0.95
_MAX_CONFLICT_RATE = 0.02
"""Of an ambiguity class: the fraction of its treebank forms whose gold tag is not listed."""
_MIN_UPOS_EVIDENCE = 20
"""The treebank forms that an ambiguity class needs before it may change a part of speech."""
_MIN_XPOS_FRACTION = 0.2
"""The teacher's XPOS stays if its tag is at least this frequent, relative to the usual tag."""
_IMPERATIVE = ("Mood", "Imp")
_SECOND_PERSON = ("Person", "2")
_DIALOGUE_FEATURES = frozenset({_SECOND_PERSON, _IMPERATIVE})
"""What treebanks of written prose lack. Only these justify a new tag or another UPOS."""

type Features = frozenset[tuple[str, str]]


class Tag(NamedTuple):
    """The tag columns of a word."""

    upos: str
    xpos: str
    feats: str


class Reading(NamedTuple):
    """A lexicon's tag, reduced to the features that agree with the treebank."""

    word_class: str
    features: Features


type AmbiguityClass = frozenset[Reading]


def count_tags(sentences: Iterable[Sentence]) -> dict[str, Counter[Tag]]:
    """Count the tags of each form. A sentence-initial form also counts in lower case."""
    words: Counter[tuple[str, str, str, str]] = Counter()
    for sentence in sentences:
        rows = list(zip(sentence.form, sentence.upos, sentence.xpos, sentence.feats, strict=True))
        words.update(rows)
        for form, upos, xpos, feats in rows[:1]:
            if form != form.lower() and sentence.lemma[0].islower():
                words[form.lower(), upos, xpos, feats] += 1
    counts: defaultdict[str, Counter[Tag]] = defaultdict(Counter)
    for (form, *cells), count in words.items():
        if cells[0] != BLANK:
            counts[form][Tag(*cells)] = count
    return dict(counts)


def map_word_classes(tag_counts: dict[str, Counter[Tag]]) -> dict[str, str]:
    """Return the word class of each UPOS and XPOS of a treebank, which a lexicon may use."""
    counts = Counter((tag.xpos, tag.upos) for tags in tag_counts.values() for tag in tags)
    classes = {xpos: get_word_class(upos) for (xpos, upos), _ in reversed(counts.most_common())}
    classes.pop(BLANK, None)
    return classes | {upos: get_word_class(upos) for _, upos in counts}


class TagCorrector:
    """Replaces a tag that no reading of the form allows by the closest reading's tag.

    Attributes:
        extra_tags: The tags that corrections produce and the treebank lacks.
    """

    def __init__(self, sentences: Sequence[Sentence], lexicon: Lexicon) -> None:
        """Learn how `lexicon` maps to the treebank `sentences`."""
        self._analyses = lexicon.analyses
        self._treebank_tags = count_tags(sentences)
        self._tags_by_folded_form: defaultdict[str, set[Tag]] = defaultdict(set)
        for form, tags in self._treebank_tags.items():
            self._tags_by_folded_form[form.casefold()].update(tags)
        self._word_classes = map_word_classes(self._treebank_tags)
        self._reliable_features = self._learn_reliable_features()
        self._readings = {
            (tag, feats): self._build_reading(tag, feats)
            for tag, feats in sorted({a[1:] for listed in self._analyses.values() for a in listed})
        }
        self._tags_by_reading: defaultdict[Reading, Counter[Tag]] = defaultdict(Counter)
        self._form_counts: Counter[AmbiguityClass] = Counter()
        self._feature_conflicts: Counter[AmbiguityClass] = Counter()
        self._upos_conflicts: Counter[AmbiguityClass] = Counter()
        self._corrections: dict[tuple[str, Tag, bool], tuple[Tag, str] | None] = {}
        self._align_shared_forms()
        self._known_tags = {tag for tags in self._treebank_tags.values() for tag in tags}
        self.extra_tags = self._compose_missing_tags()
        self._known_tags.update(self.extra_tags)

    def correct_block(self, block: SentenceBlock) -> int:
        """Correct UPOS, XPOS, FEATS and LEMMA, and return the number of corrections."""
        return self._correct_unlisted_tags(block) + self._correct_agreement(block)

    def _correct_agreement(self, block: SentenceBlock) -> int:
        """Put a finite verb in the second person if its subject is such a pronoun.

        This decides between the readings of forms such as German `liest`.
        """
        heads = block.get_head_indices()
        relations = block.deprel.map_strings(lambda relation: relation.partition(":")[0])
        is_subject = relations.equals("nsubj") & block.upos.equals("PRON") & (heads >= 0)
        is_subject &= block.feats.map_to_array(lambda f: _SECOND_PERSON in _parse_features(f), bool)
        is_subject[heads[relations.equals("conj") & (heads >= 0)]] = False
        subjects = np.full(block.word_count, -1)
        subjects[heads[is_subject]] = np.flatnonzero(is_subject)
        is_auxiliary = (relations.equals("aux") | relations.equals("cop")) & (heads >= 0)
        subjects[is_auxiliary] = subjects[heads[is_auxiliary]]
        corrected: dict[int, str] = {}
        for index in np.flatnonzero(subjects >= 0).tolist():
            features = parse_attributes(block.feats[index])
            number = parse_attributes(block.feats[subjects[index]]).get("Number")
            if (
                not number
                or features.get("VerbForm") != "Fin"
                or features.get("Person", "2") == "2"
            ):
                continue
            feats = format_features(features | {"Person": "2", "Number": number})
            tag = Tag(block.upos[index], block.xpos[index], feats)
            readings = self._get_readings(self._analyses.get(block.form[index].lower(), ()))
            if tag in self._known_tags and any(_allows(reading, tag) for reading in readings):
                corrected[index] = feats
        block.feats = block.feats.replace(np.array([*corrected], np.intp), [*corrected.values()])
        return len(corrected)

    def _correct_unlisted_tags(self, block: SentenceBlock) -> int:
        is_initial = block.positions == 0
        indices = np.flatnonzero(
            is_initial | block.form.map_to_array(self._analyses.__contains__, bool)
        )
        columns = [
            block.get_column(name).take(indices).compact() for name in ("form", *Tag._fields)
        ]
        keys = is_initial[indices].astype(np.intp)
        for column in columns:  # renumber the keys, so that they cannot overflow
            keys = keys * len(column.values) + column.ids
            _, first_indices, keys = np.unique(keys, return_index=True, return_inverse=True)
        forms, *tag_cells = (column.take(first_indices).cells for column in columns)
        tags = map(Tag, *tag_cells, strict=True)
        initial_flags = is_initial[indices[first_indices]].tolist()
        results = list(map(self._correct_cached, forms, tags, initial_flags, strict=True))
        is_changed = np.array([result is not None for result in results], bool)[keys]
        changed = indices[is_changed]
        corrections = [result for key in keys[is_changed].tolist() if (result := results[key])]
        for name in Tag._fields:
            cells = [getattr(tag, name) for tag, _ in corrections]
            setattr(block, name, block.get_column(name).replace(changed, cells))
        pairs = zip(block.lemma.take(changed).cells, corrections, strict=True)
        lemmas = [_choose_lemma(predicted, listed) for predicted, (_, listed) in pairs]
        block.lemma = block.lemma.replace(changed, lemmas)
        return len(changed)

    def correct(self, sentences: Sequence[Sentence]) -> int:
        """Correct `sentences` in place, as `correct_block` does."""
        block = SentenceBlock.from_sentences(sentences)
        change_count = self.correct_block(block)
        block.copy_columns_to(sentences, ["lemma", *Tag._fields])
        return change_count

    def _correct_cached(self, form: str, tag: Tag, is_initial: bool) -> tuple[Tag, str] | None:
        key = form, tag, is_initial
        if key not in self._corrections:
            if len(self._corrections) >= _CACHE_SIZE:
                self._corrections.clear()
            self._corrections[key] = self.correct_word(form, tag, is_initial)
        return self._corrections[key]

    def correct_word(self, form: str, tag: Tag, is_initial: bool) -> tuple[Tag, str] | None:
        """Return the corrected tag and its lemma (`_` if ambiguous), or None to keep `tag`."""
        spellings = dict.fromkeys([form, form.lower()] if is_initial else [form])
        analyses = [a for spelling in spellings for a in self._analyses.get(spelling, ())]
        readings = self._get_readings(analyses)
        if not readings or any(_allows(reading, tag) for reading in readings):
            return None
        word_class = get_word_class(tag.upos)
        seen = self._tags_by_folded_form.get(form.casefold(), set())
        unlisted = {t.upos for t in seen if not any(_allows(r, t) for r in readings)}
        candidates = [reading for reading in readings if reading.word_class == word_class]
        if candidates:
            is_reliable = tag.upos not in unlisted and self._lists_all_features(readings)
        else:
            candidates = list(readings)
            is_reliable = not unlisted and self._lists_all_classes(readings)
        if not is_initial:  # elsewhere, an imperative's form is as often a clipped finite verb
            candidates = [reading for reading in candidates if _IMPERATIVE not in reading.features]
        if not (is_reliable and candidates):
            return None
        options = [
            (new_tag, reading)
            for reading in candidates
            if (new_tag := self._choose_tag(reading, tag))
        ]
        if len(options) < len(candidates):
            return None
        features = _parse_features(tag.feats)

        def rank_option(option: tuple[Tag, Reading]) -> tuple[int, int, Tag, list[tuple[str, str]]]:
            new_tag, reading = option
            shared_count = len(_parse_features(new_tag.feats) & features)
            count = self._tags_by_reading[reading][new_tag]
            return shared_count, count, new_tag, sorted(reading.features)

        new_tag, reading = max(options, key=rank_option)
        lemmas = {a.lemma for a in analyses if self._readings[a[1:]] == reading}
        return new_tag, lemmas.pop() if len(lemmas) == 1 else BLANK

    def _get_readings(self, analyses: Iterable[Analysis]) -> AmbiguityClass:
        return frozenset(self._readings[analysis[1:]] for analysis in analyses)

    def _lists_all_features(self, readings: AmbiguityClass) -> bool:
        return self._feature_conflicts[readings] <= _MAX_CONFLICT_RATE * self._form_counts[readings]

    def _lists_all_classes(self, readings: AmbiguityClass) -> bool:
        form_count = self._form_counts[readings]
        conflict_count = self._upos_conflicts[readings] + self._feature_conflicts[readings]
        return (
            all(reading.features & _DIALOGUE_FEATURES for reading in readings)
            and form_count >= _MIN_UPOS_EVIDENCE
            and conflict_count <= _MAX_CONFLICT_RATE * form_count
        )

    def _choose_tag(self, reading: Reading, old: Tag) -> Tag | None:
        """Return the treebank's tag for `reading`, with the UPOS and XPOS of `old` if they fit."""
        ranked = self._tags_by_reading[reading].most_common()
        if get_word_class(old.upos) == reading.word_class:
            ranked = [(tag, count) for tag, count in ranked if tag.upos == old.upos]
        frequent = [tag for tag, count in ranked if count >= _MIN_XPOS_FRACTION * ranked[0][1]]
        if not frequent:
            return None
        features = _parse_features(old.feats)
        return max(
            frequent,
            key=lambda tag: (tag.xpos == old.xpos, -len(_parse_features(tag.feats) ^ features)),
        )

    def _learn_reliable_features(self) -> set[tuple[str, str]]:
        """Return the (word class, feature) pairs whose listed values include the gold value."""
        totals: Counter[tuple[str, str]] = Counter()
        agreements: Counter[tuple[str, str]] = Counter()
        for form, tags in self._treebank_tags.items():
            listed = {
                (self._word_classes.get(analysis.tag, BLANK), *feature)
                for analysis in self._analyses.get(form, ())
                for feature in _parse_features(analysis.feats)
            }
            listed_names = {entry[:2] for entry in listed}
            for tag in tags if listed else ():
                for name, value in _parse_features(tag.feats):
                    if (key := (get_word_class(tag.upos), name)) in listed_names:
                        totals[key] += 1
                        agreements[key] += (*key, value) in listed
        return {key for key in totals if agreements[key] >= _MIN_FEATURE_AGREEMENT * totals[key]}

    def _build_reading(self, tag: str, feats: str) -> Reading:
        word_class = self._word_classes.get(tag, BLANK)
        features = _parse_features(feats)
        reliable = [pair for pair in features if (word_class, pair[0]) in self._reliable_features]
        return Reading(word_class, frozenset(reliable))

    def _align_shared_forms(self) -> None:
        for form, tags in self._treebank_tags.items():
            if not (readings := self._get_readings(self._analyses.get(form, ()))):
                continue
            for tag in tags:
                for reading in readings:
                    if _allows(reading, tag):
                        self._tags_by_reading[reading][tag] += 1
            # The treebank itself vouches for the unlisted tags of its frequent forms, so the
            # conflicts that matter are those of rare forms.
            self._form_counts[readings] += 1
            if tags.total() == 1 and not any(_allows(reading, *tags) for reading in readings):
                (tag,) = tags
                is_listed = any(r.word_class == get_word_class(tag.upos) for r in readings)
                (self._feature_conflicts if is_listed else self._upos_conflicts)[readings] += 1

    def _compose_missing_tags(self) -> list[Tag]:
        """Build the dialogue tags that the treebank lacks from those of the closest reading."""
        values: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for tag in self._known_tags:
            for name, value in _parse_features(tag.feats):
                values[tag.xpos, name].add(value)
        readings = list(dict.fromkeys(self._readings.values()))
        aligned = {r: Counter(tags) for r in readings if (tags := self._tags_by_reading[r])}
        composed: dict[Tag, None] = {}
        for reading in (r for r in readings if r.features & _DIALOGUE_FEATURES):
            similar = [other for other in aligned if other.word_class == reading.word_class]
            similar.sort(key=lambda r: (len(r.features ^ reading.features), -aligned[r].total()))
            covered = {tag.upos for tag in aligned.get(reading, ())}
            for other in similar:
                changed = dict(reading.features - other.features)
                removed = dict(other.features - reading.features)
                usual_tags = {tag[:2]: tag for tag, _ in reversed(aligned[other].most_common())}
                for tag in usual_tags.values():
                    count = aligned[other][tag]
                    # An XPOS that has one value of a feature encodes it, and would be wrong.
                    fits = tag.xpos == BLANK or all(len(values[tag.xpos, n]) > 1 for n in changed)
                    if changed and fits and count > 1 and tag.upos not in covered:
                        features = parse_attributes(tag.feats)
                        features = {n: v for n, v in features.items() if n not in removed} | changed
                        new_tag = tag._replace(feats=format_features(features))
                        self._tags_by_reading[reading][new_tag] = count
                        composed[new_tag] = None
                covered = {tag.upos for tag in self._tags_by_reading[reading]}
        return [tag for tag in composed if tag not in self._known_tags]


def _choose_lemma(predicted: str, listed: str) -> str:
    """Return `listed`, unless `predicted` is that lemma in the treebank's spelling."""
    if BLANK in (predicted, listed) or fold_lemma(predicted).endswith(fold_lemma(listed)):
        return predicted
    return listed


@cache
def _parse_features(feats: str) -> Features:
    return frozenset(parse_attributes(feats).items())


@cache
def _allows(reading: Reading, tag: Tag) -> bool:
    """Return whether `tag` has the word class of `reading`, and contradicts none of its values."""
    if reading.word_class not in (BLANK, get_word_class(tag.upos)):
        return False
    values = parse_attributes(tag.feats)
    return all(value in values.get(name, value).split(",") for name, value in reading.features)
