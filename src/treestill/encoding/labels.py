"""The label sets of a model, learned from a treebank, and the encoding of training targets."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from treestill.arrays import BoolArray, IndexArray
from treestill.corpus.block import SentenceBlock
from treestill.corpus.column import to_object_array
from treestill.corpus.heads import encode_heads
from treestill.corpus.misc import BLANK
from treestill.corpus.sentence import NO_HEAD, TAG_COLUMNS, Sentence
from treestill.encoding.inflections import (
    LemmaCounts,
    PackedInflections,
    count_lexicon_rules,
    pack_inflections,
    remove_annotation_errors,
    unify_spellings,
)
from treestill.encoding.lemmas import (
    IDENTITY_RULE,
    EditRule,
    clean_lemma,
    derive_edit_rule,
    normalize_nfc,
)
from treestill.encoding.particles import learn_particles, strip_particles
from treestill.encoding.positions import RelativePosition, encode_positions
from treestill.encoding.punctuation import learn_punctuation
from treestill.encoding.tagsets import get_tags
from treestill.encoding.tree_checks import learn_tree_rules

if TYPE_CHECKING:
    from treestill.encoding.lexicon import Lexicon

MAX_LEMMA_RULES = 1000
MAX_LEXICON_RULES = 150
"""The number of edit rules that an inflection lexicon may add to those of the treebank."""
IGNORE_INDEX = -100
"""A target that adds no loss."""

_MIN_LEXICON_RULE_COUNT = 3

type PartialTag = tuple[str | None, ...]
"""The values of the tag columns, with None for a cell that is not annotated."""


def get_known_mask(block: SentenceBlock, column: str) -> BoolArray:
    """Return, for each word, whether its cell in the string `column` is annotated.

    `_` is a value in two cases: as the lemma of the form `_`, and as the features of a word that
    has a tag.
    """
    is_known = ~block.get_column(column).equals(BLANK)
    if column == "feats":
        is_known |= ~(block.upos.equals(BLANK) & block.xpos.equals(BLANK))
    elif column == "lemma":
        is_known |= block.form.equals(BLANK)
    return is_known


@dataclass
class Labels:
    """What a model can predict, and the data that decodes its predictions.

    The field names are keys of a stored model. Fields that change no label id are not compared.
    """

    values: dict[str, list[str]] = field(default_factory=dict)
    """For each trained tag column, its values."""
    tags: list[list[int]] = field(default_factory=list)
    """The combinations of those values that may be predicted, as indices into `values`."""
    rules: list[EditRule] = field(default_factory=list)
    """The edit rules that turn forms into lemmas. Empty if no lemmas are trained."""
    lexicon: dict[str, dict[str, str]] = field(default_factory=dict)
    """By UPOS and form, the lemmas on which the treebank is (nearly) unanimous."""
    relations: list[str] = field(default_factory=list)
    """The relations of words other than the root. Empty if no trees are trained."""
    root_relation: str = "root"
    positions: list[RelativePosition] = field(default_factory=list)
    """Empty unless trees are predicted as relative positions, by the tagset `inventory`."""
    inventory: str = ""
    particles: dict[str, str] = field(default_factory=dict)
    """For each separated particle, the prefix that it adds to its verb's lemma."""
    marks: list[str] = field(default_factory=list, compare=False)
    """The punctuation and symbols of the treebank."""
    inflections: PackedInflections = field(default_factory=dict, compare=False)
    """The lemmas that an inflection lexicon adds to `lexicon`."""
    normalizes_lemmas: bool = field(default=False, compare=False)
    """Whether lemmas are cleaned and matched to known words. False for formats 1 to 3."""
    tree_rules: list[str] = field(default_factory=list, compare=False)
    """The names of the structural rules that the treebank obeys, and so the decoder too."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The CoNLL-U columns that are predicted."""
        tree = ("head", "deprel") if self.relations else ()
        return (*(("lemma",) if self.rules else ()), *self.values, *tree)

    @property
    def target_names(self) -> tuple[str, ...]:
        """The outputs that have a loss: `columns`, with `position` for a relative-position tree."""
        return (*self.columns[:-2], "position") if self.positions else self.columns

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Labels:
        """Restore labels from the JSON of their fields, as any release stored it."""
        rules = [EditRule(*rule) for rule in data["rules"]]
        positions = [RelativePosition(*position) for position in data.get("positions", ())]
        return cls(**{**data, "rules": rules, "positions": positions})

    @classmethod
    def learn(
        cls,
        sentences: Sequence[Sentence],
        columns: Sequence[str],
        base: Labels | None = None,
        inventory: str = "",
        particles: bool = False,
        lexicon: Lexicon | None = None,
        attested: Container[str] | None = None,
    ) -> Labels:
        """Learn the labels of those `columns` that are annotated in `sentences`.

        Args:
            sentences: The treebank.
            columns: The CoNLL-U columns to train.
            base: The labels of a model that training continues from. They keep their ids.
            inventory: The tagset of relative positions, or empty for a biaffine parser.
            particles: Whether separated particles are predicted by the tree and not by the rules.
            lexicon: An inflection lexicon, which adds lemmas, edit rules and tags.
            attested: The lower-cased words of the raw text; other forms of `lexicon` are dropped.
        """
        labels, base = cls(inventory=inventory), base or cls()
        if lexicon and attested is not None:
            lexicon = lexicon.select_attested(attested)
        labels.marks = _extend(base.marks, learn_punctuation(sentences))
        labels._learn_tags(sentences, [c for c in TAG_COLUMNS if c in columns], base, lexicon)
        if "lemma" in columns:
            if particles and "head" in columns:
                labels.particles = learn_particles(sentences) | base.particles
            lemmas = labels._collect_lemmas(sentences)
            labels._learn_rules(lemmas, base, lexicon)
            labels._learn_lemma_tables(sentences, lemmas, base, lexicon)
        if "head" in columns:
            labels._learn_relations(sentences, base)
            labels._learn_tree_rules(sentences, base)
        if inventory and labels.relations:
            counts = Counter(filter(None, labels._encode_positions(sentences)))
            labels.positions = _extend(base.positions, (label for label, _ in counts.most_common()))
        return labels

    def refresh(self, sentences: Sequence[Sentence], lexicon: Lexicon | None = None) -> Labels:
        """Return a copy whose run-time data is learned anew. No label id changes."""
        labels = replace(self)
        if labels.rules:
            lemmas = labels._collect_lemmas(sentences)
            labels._learn_lemma_tables(sentences, lemmas, Labels(), lexicon)
        labels._learn_tree_rules(sentences, Labels())
        return labels

    def encode_targets(self, sentences: Sequence[Sentence], column: str) -> list[int]:
        """Return each word's label id, as `encode_block_targets` does."""
        targets: list[int] = self.encode_block_targets(
            SentenceBlock.from_sentences(sentences), column
        ).tolist()
        return targets

    def encode_block_targets(self, block: SentenceBlock, column: str) -> IndexArray:
        """Return each word's label id, or `IGNORE_INDEX` for a blank cell or an unknown label.

        `column` is one of `target_names`. Heads are 0-based, and the root is its own head.
        """
        if column == "head":
            return encode_heads(block.head, block.positions, IGNORE_INDEX)
        if column == "position":
            position_to_id: dict[RelativePosition | None, int] = {}
            position_to_id.update((label, index) for index, label in enumerate(self.positions))
            positions = self._encode_positions(block.to_sentences())
            return np.array([position_to_id.get(p, IGNORE_INDEX) for p in positions], np.intp)
        if column == "lemma":
            rule_to_id = {rule: index for index, rule in enumerate(self.rules)}
            lemma = strip_particles(block, self.particles)
            pairs, pair_ids = np.unique(
                block.form.ids * len(lemma.values) + lemma.ids, return_inverse=True
            )
            form_ids, lemma_ids = np.divmod(pairs, max(len(lemma.values), 1))
            forms = block.form.values[form_ids].tolist()
            rules = map(_derive_target_rule, forms, lemma.values[lemma_ids].tolist(), strict=True)
            targets = np.array([rule_to_id.get(r, IGNORE_INDEX) for r in rules], np.intp)[pair_ids]
        else:
            values = self.relations if column == "deprel" else self.values[column]
            label_to_id = {value: index for index, value in enumerate(values)}
            targets = block.get_column(column).map_to_array(
                lambda cell: label_to_id.get(cell, IGNORE_INDEX), np.intp
            )
        return np.where(get_known_mask(block, column), targets, IGNORE_INDEX)

    def _encode_positions(self, sentences: Sequence[Sentence]) -> Iterator[RelativePosition | None]:
        for sentence in sentences:
            for label in encode_positions(sentence, get_tags(sentence, self.inventory)):
                yield label._replace(relation="dep") if label and label.relation == BLANK else label

    def _learn_tags(
        self,
        sentences: Sequence[Sentence],
        columns: list[str],
        base: Labels,
        lexicon: Lexicon | None,
    ) -> None:
        block = SentenceBlock.from_sentences(sentences)
        known_cells = []
        for column in columns:
            cells = to_object_array(block.get_column(column).cells)
            cells[~get_known_mask(block, column)] = None
            known_cells.append(cells.tolist())
        seen: Counter[PartialTag] = Counter(zip(*known_cells, strict=True))
        trained = [
            index
            for index, column in enumerate(columns)
            if column in base.values or any(tag[index] not in (None, BLANK) for tag in seen)
        ]
        columns = [columns[index] for index in trained]
        counts: Counter[PartialTag] = Counter()
        for value_ids in base.tags:
            pairs = zip(base.values.items(), value_ids, strict=True)
            base_tag = {column: values[index] for (column, values), index in pairs}
            counts[tuple(map(base_tag.get, columns))] += 1
        for tag, count in seen.items():
            counts[tuple(tag[index] for index in trained)] += count
        if lexicon and "feats" in columns:
            from treestill.encoding.tag_correction import TagCorrector

            for extra_tag in TagCorrector(sentences, lexicon).extra_tags:
                counts[tuple(getattr(extra_tag, column) for column in columns)] += 0
        ranked = [tag for tag, _ in counts.most_common() if any(tag)]
        for index, column in enumerate(columns):
            values = (value for tag in ranked if (value := tag[index]))
            self.values[column] = _extend(base.values.get(column, []), values)
        value_to_id = [{v: index for index, v in enumerate(self.values[c])} for c in columns]
        self.tags = [
            [ids[str(value)] for ids, value in zip(value_to_id, tag, strict=True)]
            for tag in self._complete_tags(ranked)
        ]

    def _complete_tags(self, tags: list[PartialTag]) -> list[PartialTag]:
        """Fill each partial tag from the most similar one, so that each value can be predicted."""
        complete = [tag for tag in tags if all(tag)]
        for tag in tags:
            value_count = _count_shared_values(tag, tag)
            if all(tag) or any(_count_shared_values(tag, t) == value_count for t in complete):
                continue
            most_frequent = tuple(values[0] for values in self.values.values())
            similar = max([*complete, most_frequent], key=lambda t: _count_shared_values(tag, t))
            complete.append(tuple(v or default for v, default in zip(tag, similar, strict=True)))
        return complete

    def _collect_lemmas(self, sentences: Sequence[Sentence]) -> LemmaCounts:
        """Count the lemmas of each pair of UPOS and form, without their separated particles."""
        block = SentenceBlock.from_sentences(
            [sentence for sentence in sentences if set(sentence.lemma) != {BLANK}]
        )
        tags = block.upos.cells if "upos" in self.values else [BLANK] * block.word_count
        cells = strip_particles(block, self.particles).cells
        lemmas: LemmaCounts = defaultdict(Counter)
        words = Counter(zip(tags, block.form.cells, cells, strict=True))
        for (upos, form, lemma), count in words.items():
            if lemma != BLANK or form == BLANK:
                lemmas[upos, normalize_nfc(form)][clean_lemma(form, lemma)] += count
        return lemmas

    def _learn_rules(self, lemmas: LemmaCounts, base: Labels, lexicon: Lexicon | None) -> None:
        counts: Counter[EditRule] = Counter()
        for (_, form), options in lemmas.items():
            for lemma in sorted(options):
                counts[_derive_target_rule(form, lemma)] += len(options)
        # A rule that serves one unambiguous form is left to the table of lemmas.
        rules = [rule for rule, count in counts.most_common(MAX_LEMMA_RULES) if count > 1]
        self.rules = _extend(base.rules, [IDENTITY_RULE, *rules] if lemmas else [])
        if lexicon and self.rules:
            counts = count_lexicon_rules(lexicon)
            for rule in self.rules:
                del counts[rule]
            ranked = counts.most_common(MAX_LEXICON_RULES)
            self.rules += [rule for rule, count in ranked if count >= _MIN_LEXICON_RULE_COUNT]

    def _learn_lemma_tables(
        self,
        sentences: Sequence[Sentence],
        lemmas: LemmaCounts,
        base: Labels,
        lexicon: Lexicon | None,
    ) -> None:
        from treestill.encoding.tag_correction import count_tags, map_word_classes

        self.normalizes_lemmas = True
        is_tagged = lexicon and "upos" in self.values
        word_classes = map_word_classes(count_tags(sentences)) if is_tagged else {}
        lemmas = remove_annotation_errors(unify_spellings(lemmas), lexicon, word_classes)
        self.lexicon = {
            upos: {form: clean_lemma(form, lemma) for form, lemma in entries.items()}
            for upos, entries in base.lexicon.items()
        }
        for (upos, form), options in lemmas.items():
            entries = self.lexicon.setdefault(upos, {})
            entries.pop(form, None)
            if len(options) == 1:
                (entries[form],) = options
        self.inflections = pack_inflections(lemmas, lexicon, word_classes, base.inflections)

    def _learn_tree_rules(self, sentences: Sequence[Sentence], base: Labels) -> None:
        if self.relations and not self.inventory:
            self.tree_rules = learn_tree_rules(sentences, "feats" in self.values, base.tree_rules)

    def _learn_relations(self, sentences: Sequence[Sentence], base: Labels) -> None:
        root_counts: Counter[str] = Counter()
        counts: Counter[str] = Counter()
        for sentence in sentences:
            for head, relation in zip(sentence.head, sentence.deprel, strict=True):
                if head != NO_HEAD:
                    (counts if head else root_counts)[relation] += 1
        root_relations = [name for name, _ in root_counts.most_common() if name != BLANK]
        self.root_relation = root_relations[0] if root_relations else base.root_relation
        relations = [name for name, _ in counts.most_common() if name not in (BLANK, "root")]
        self.relations = _extend(base.relations, relations)
        if not self.relations and (root_counts or counts):
            self.relations = ["dep"]


def _derive_target_rule(form: str, lemma: str) -> EditRule:
    return derive_edit_rule(clean_lemma(form, form), clean_lemma(form, lemma))


def _extend[Label](old: Sequence[Label], new: Iterable[Label]) -> list[Label]:
    """Return `old`, followed by the distinct labels of `new` that it lacks."""
    return list(dict.fromkeys([*old, *new]))


def _count_shared_values(tag: PartialTag, other_tag: PartialTag) -> int:
    return sum(a is not None and a == b for a, b in zip(tag, other_tag, strict=True))
