"""The annotators that precede the perceptron parser: for tags and lemmas, and for supertags."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from treestill.arrays import FloatArray
from treestill.corpus.block import SentenceBlock
from treestill.corpus.sentence import NO_HEAD, TAG_COLUMNS, Sentence
from treestill.decoding.annotator import LABELS_FILE, Annotator, NetworkAnnotator
from treestill.decoding.batching import PaddedBatch, batch_by_length
from treestill.decoding.decoder import Decoder
from treestill.decoding.scores import BatchScores
from treestill.encoding.labels import IGNORE_INDEX, Labels
from treestill.perceptron.features import build_attribute_table, compile_templates
from treestill.perceptron.sequences import Classifier
from treestill.perceptron.weights import load_weights, save_weights

_WORD_TEMPLATES = """m.form, m.shape, m.suffix1, m.suffix2, m.suffix3, m.suffix4, m.suffix5
m.suffix6, m.prefix1, m.prefix2, m.prefix3, m.prefix4, m.shape m.suffix2
"""
_CONTEXT_TEMPLATES = """m-1.form, m+1.form, m-2.form, m+2.form, m-1.form m.form, m.form m+1.form
m-1.label, m-1.label m-2.coarse, m-1.coarse m-2.coarse m-3.coarse, m-1.coarse m.form
"""
_TAG_TEMPLATES = compile_templates(
    _WORD_TEMPLATES
    + _CONTEXT_TEMPLATES
    + """m.form, m+1.suffix1, m+1.suffix2, m+1.suffix3, m-1.suffix2, m+2.suffix2, m+1.shape
    m-1.shape m.shape, m-1.label m.suffix2, m.form m+1.suffix2, m.suffix2 m+1.suffix2
    m-1.coarse m+1.form, m-2.label, m.suffix2 m+1.form, m-1.form m.suffix2""",
    seed=1,
)
_LEMMA_TEMPLATES = compile_templates(
    _WORD_TEMPLATES
    + "m.label, m.label m.suffix1, m.label m.suffix2, m.label m.suffix3, m.label m.suffix4,"
    "m.label m.form, m.coarse m.shape, m.coarse m.prefix2",
    seed=2,
)
_SUPERTAG_TEMPLATES = compile_templates(
    _CONTEXT_TEMPLATES
    + """m.form, m.lemma, m.upos, m.xpos, m.feats, m-1.xpos m.upos, m.upos m+1.xpos
    m-1.upos m.upos m+1.upos, m-2.upos m-1.upos m.upos, m.upos m+1.upos m+2.upos
    m.upos m+1.upos m+2.upos m+3.upos, m.upos m+2.upos, m.upos m+3.upos, m.form m+1.upos
    m-1.upos m.form, m.upos m+1.form, m-1.form m.upos, m-1.label m.xpos, m-2.label m.upos
    m.form m+1.upos m+2.upos, m-1.coarse m.upos m+1.upos, m+1.xpos m+2.xpos""",
    seed=3,
)
_CORE_RELATIONS = frozenset(("nsubj", "obj", "iobj", "csubj", "ccomp", "xcomp"))
_MAX_SUPERTAGS = 500
TAGGER_COLUMNS = ("lemma", *TAG_COLUMNS)


class PerceptronTagger(NetworkAnnotator):
    """Predicts tag combinations and lemma rules with two perceptron classifiers."""

    kind = "perceptron-tagger"
    batch_words = 4096

    def __init__(self, labels: Labels, weights: dict[str, FloatArray] | None = None) -> None:
        """Create the classifiers for `labels`: untrained, or with stored `weights`."""
        self.decoder = Decoder(labels)
        definitions = {
            "tags": (_TAG_TEMPLATES, [tag[0] for tag in labels.tags]),
            "rules": (_LEMMA_TEMPLATES, [0] * len(labels.rules)),
        }
        self._classifiers = {
            name: Classifier(templates, coarse, None if weights is None else weights[name])
            for name, (templates, coarse) in definitions.items()
            if coarse
        }

    @classmethod
    def train(
        cls, sentences: Sequence[Sentence], columns: Sequence[str], epochs: int, seed: int
    ) -> PerceptronTagger:
        """Train a tagger for those of `columns` that are tags or lemmas."""
        labels = Labels.learn(sentences, [name for name in columns if name in TAGGER_COLUMNS])
        tagger, table = cls(labels), build_attribute_table(sentences, ())
        if labels.tags:
            tag_to_id = {tuple(tag): tag_id for tag_id, tag in enumerate(labels.tags)}
            value_ids = [labels.encode_targets(sentences, name) for name in labels.values]
            gold = [tag_to_id.get(tag, IGNORE_INDEX) for tag in zip(*value_ids, strict=True)]
            # This leaves the predicted tags in `table`, as features for the lemma rules.
            tagger._classifiers["tags"].fit(table, np.array(gold), epochs, seed)
        if labels.rules:
            gold_rules = np.array(labels.encode_targets(sentences, "lemma"))
            tagger._classifiers["rules"].fit(table, gold_rules, epochs // 2 + 1, seed)
        return tagger

    def score_batches(
        self, block: SentenceBlock, batches: Sequence[PaddedBatch]
    ) -> Iterator[BatchScores]:
        """Yield the scores of each of `batches` of `block`."""
        sentences = block.to_sentences()
        for batch in batches:
            table = build_attribute_table([sentences[i] for i in batch.sentence_indices], ())
            scores = {
                name: classifier.compute_scores(table).reshape(batch.word_grid.size, -1)
                for name, classifier in self._classifiers.items()
            }
            score_rules = scores["rules"].__getitem__ if "rules" in scores else None
            yield BatchScores(joint_tags=scores.get("tags"), score_rules=score_rules)

    def save(self, directory: Path) -> None:
        """Write the labels and weights to `directory`."""
        (directory / LABELS_FILE).write_text(json.dumps(asdict(self.decoder.labels)))
        weights = {name: classifier.weights for name, classifier in self._classifiers.items()}
        save_weights(directory, **weights)

    @classmethod
    def load(cls, directory: Path) -> PerceptronTagger:
        """Load the tagger that `save` wrote to `directory`."""
        labels = Labels.from_json(json.loads((directory / LABELS_FILE).read_bytes()))
        return cls(labels, load_weights(directory))


def extract_supertags(sentence: Sentence, rich: bool) -> list[str]:
    """Return each word's relation, head direction and dependents' sides (Ouchi et al. 2014).

    With `rich`, the supertag of a verb also has the core relations of its dependents.
    """
    arcs = list(enumerate(zip(sentence.head, sentence.deprel, strict=True), 1))
    dependent_sides: list[set[str]] = [set() for _ in sentence.form]
    for word_id, (head, relation) in arcs:
        if head > 0:
            side, universal_relation = "L" if word_id < head else "R", relation.partition(":")[0]
            dependent_sides[head - 1].add(side)
            if rich and sentence.upos[head - 1] == "VERB" and universal_relation in _CORE_RELATIONS:
                dependent_sides[head - 1].add(f"{universal_relation}/{side}")
    return [
        f"{relation} {'L' if head < word_id else 'R'} {'+'.join(sorted(sides))}"
        for (word_id, (head, relation)), sides in zip(arcs, dependent_sides, strict=True)
    ]


class Supertagger(Annotator):
    """Predicts the supertags that the perceptron parser reads as features."""

    kind = "perceptron-supertagger"
    columns = ("supertag",)

    def __init__(
        self, supertags: list[str], input_columns: Sequence[str], weights: FloatArray | None = None
    ) -> None:
        """Create a classifier that reads `input_columns`: untrained, or with stored `weights`."""
        self.supertags, self.input_columns = supertags, input_columns
        relation_to_id: dict[str, int] = {}
        coarse = [
            relation_to_id.setdefault(supertag.split(" ")[0], len(relation_to_id))
            for supertag in supertags
        ]
        self._classifier = Classifier(_SUPERTAG_TEMPLATES, coarse, weights)

    @classmethod
    def train(
        cls,
        sentences: Sequence[Sentence],
        input_columns: Sequence[str],
        rich: bool,
        epochs: int,
        seed: int,
    ) -> Supertagger:
        """Train on the sentences that have complete trees. See `extract_supertags` for `rich`."""
        gold: list[str] = []
        for sentence in sentences:
            is_complete = NO_HEAD not in sentence.head
            gold += extract_supertags(sentence, rich) if is_complete else [""] * len(sentence)
        supertags = [tag for tag, _ in Counter(filter(None, gold)).most_common(_MAX_SUPERTAGS)]
        tagger = cls(supertags or ["_"], input_columns)
        tag_to_id = {tag: tag_id for tag_id, tag in enumerate(supertags)}
        targets = np.array([tag_to_id.get(tag, IGNORE_INDEX) for tag in gold])
        table = build_attribute_table(sentences, input_columns)
        tagger._classifier.fit(table, targets, epochs, seed)
        return tagger

    def annotate(
        self, sentences: Sequence[Sentence], keep: Collection[str] = (), confidence: bool = False
    ) -> None:
        """Set the `supertag` of each of `sentences`."""
        for indices in batch_by_length(list(map(len, sentences)), PerceptronTagger.batch_words):
            batch = [sentences[index] for index in indices]
            table = build_attribute_table(batch, self.input_columns)
            best = self._classifier.compute_scores(table).argmax(axis=2)
            for sentence, tag_ids in zip(batch, best.tolist(), strict=True):
                sentence.supertag = [self.supertags[tag_id] for tag_id in tag_ids[: len(sentence)]]

    def save(self, directory: Path) -> None:
        """Write the labels and weights to `directory`."""
        metadata = {"supertags": self.supertags, "reads": self.input_columns}
        (directory / LABELS_FILE).write_text(json.dumps(metadata))
        save_weights(directory, supertags=self._classifier.weights)

    @classmethod
    def load(cls, directory: Path) -> Supertagger:
        """Load the supertagger that `save` wrote to `directory`."""
        metadata = json.loads((directory / LABELS_FILE).read_bytes())
        return cls(metadata["supertags"], metadata["reads"], load_weights(directory)["supertags"])
