"""The metrics of the official UD scorer: those of CoNLL 2018, and two for enhanced graphs."""

from functools import cache
from typing import NamedTuple

import numpy as np

from treestill.arrays import BoolArray, IndexArray
from treestill.corpus.misc import BLANK
from treestill.evaluation.alignment import Alignment
from treestill.evaluation.enhanced import count_matching_edges, extract_edges, has_enhanced_graph
from treestill.evaluation.flat_corpus import Corpus, FlatCorpus, Spans, get_source
from treestill.io.validation import check_paths

_FUNCTION_RELATIONS = frozenset("aux case cc clf cop det mark".split())
_CONTENT_RELATIONS = frozenset(
    "acl advcl advmod amod appos ccomp compound conj csubj dep discourse dislocated expl fixed "
    "flat goeswith iobj list nmod nsubj nummod obj obl orphan parataxis reparandum root vocative "
    "xcomp".split()
)
_UNIVERSAL_FEATURES = frozenset(
    "Abbr Animacy Aspect Case Definite Degree Evident Foreign Gender Mood NumType Number Person "
    "Polarity Polite Poss PronType Reflex Tense VerbForm Voice".split()
)


class Score(NamedTuple):
    """The counts of one metric, and the percentages that follow from them.

    Attributes:
        correct: The number of items that the system got correct.
        gold: The number of items in the gold corpus.
        system: The number of items in the system's corpus.
    """

    correct: int
    gold: int
    system: int

    @property
    def precision(self) -> float:
        """The percentage of the system's items that are correct."""
        return 100 * self.correct / self.system if self.system else 0.0

    @property
    def recall(self) -> float:
        """The percentage of the gold items that the system got correct."""
        return 100 * self.correct / self.gold if self.gold else 0.0

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return 200 * self.correct / (self.gold + self.system) if self.correct else 0.0


def scores_to_json(scores: dict[str, Score]) -> dict[str, dict[str, float]]:
    """Return `precision`, `recall` and `f1` for each metric."""
    return {
        name: {"precision": score.precision, "recall": score.recall, "f1": score.f1}
        for name, score in scores.items()
    }


def evaluate(gold: Corpus, system: Corpus, encoding: str = "utf-8") -> dict[str, Score]:
    """Score `system` against `gold` with the metrics of the official UD scorer.

    Args:
        gold: The reference analysis: a CoNLL-U file, or sentences.
        system: Another analysis of the same text. Its tokens and sentences may differ.
        encoding: The encoding of the files.

    Returns:
        A `Score` for each of Tokens, Sentences, Words, UPOS, XPOS, UFeats, AllTags, Lemmas, UAS,
        LAS, CLAS, MLAS and BLEX; and for ELAS and EULAS if both corpora have DEPS.

    Raises:
        TreestillError: A corpus is invalid, or the texts differ in more than spaces.
    """
    check_paths([get_source(gold), get_source(system)])
    return compute_scores(Alignment(FlatCorpus(gold, encoding), FlatCorpus(system, encoding)))


def compute_scores(alignment: Alignment) -> dict[str, Score]:
    """Compute the metrics that `evaluate` returns."""
    gold, system = alignment.gold, alignment.system
    has_upos = alignment.compare_columns(gold.block.upos, system.block.upos)
    has_xpos = alignment.compare_columns(gold.block.xpos, system.block.xpos)
    select_features = cache(_select_universal_features)
    has_features = alignment.compare_columns(
        gold.block.feats.map_strings(select_features),
        system.block.feats.map_strings(select_features),
    )
    has_lemma = alignment.compare_columns(gold.block.lemma, system.block.lemma)
    has_lemma |= gold.block.lemma.equals(BLANK)[alignment.gold_words]
    has_morphology = has_upos & has_features
    has_function_words = _compare_function_words(alignment, has_morphology)
    is_gold_content = _has_relation_in(gold, _CONTENT_RELATIONS)
    is_system_content = _has_relation_in(system, _CONTENT_RELATIONS)
    is_labelled_content = alignment.is_labelled & is_gold_content[alignment.gold_words]

    def score_words(is_correct: BoolArray) -> Score:
        return Score(_count(is_correct), len(gold), len(system))

    def score_content_words(is_correct: BoolArray) -> Score:
        return Score(_count(is_correct), _count(is_gold_content), _count(is_system_content))

    return {
        "Tokens": _score_spans(gold.token_spans, system.token_spans),
        "Sentences": _score_spans(gold.sentence_spans, system.sentence_spans),
        "Words": Score(len(alignment.gold_words), len(gold), len(system)),
        "UPOS": score_words(has_upos),
        "XPOS": score_words(has_xpos),
        "UFeats": score_words(has_features),
        "AllTags": score_words(has_morphology & has_xpos),
        "Lemmas": score_words(has_lemma),
        "UAS": score_words(alignment.is_attached),
        "LAS": score_words(alignment.is_labelled),
        "CLAS": score_content_words(is_labelled_content),
        "MLAS": score_content_words(is_labelled_content & has_morphology & has_function_words),
        "BLEX": score_content_words(is_labelled_content & has_lemma),
        **_score_enhanced_graphs(alignment),
    }


def _count(mask: BoolArray) -> int:
    return int(np.count_nonzero(mask))


def _score_spans(gold: Spans, system: Spans) -> Score:
    return Score(_count(gold.find(system) >= 0), len(gold.starts), len(system.starts))


def _has_relation_in(corpus: FlatCorpus, relations: frozenset[str]) -> BoolArray:
    return corpus.relations.map_to_array(relations.__contains__, bool)


def _select_universal_features(feats: str) -> str:
    pairs = feats.split("|")
    return "|".join(sorted([p for p in pairs if p.partition("=")[0] in _UNIVERSAL_FEATURES]))


def _count_children(corpus: FlatCorpus, children: BoolArray | IndexArray) -> IndexArray:
    """Return, for each word, how many of `children` it heads."""
    heads = corpus.heads[children]
    return np.bincount(heads[heads >= 0], minlength=len(corpus))


def _compare_function_words(alignment: Alignment, has_morphology: BoolArray) -> BoolArray:
    """Return, for each aligned pair, whether both words head the same function words (MLAS)."""
    gold, system, gold_words = alignment.gold, alignment.system, alignment.gold_words
    is_gold_function = _has_relation_in(gold, _FUNCTION_RELATIONS)
    is_correct = alignment.is_labelled & has_morphology & is_gold_function[gold_words]
    correct_counts = _count_children(gold, gold_words[is_correct])[gold_words]
    gold_counts = _count_children(gold, is_gold_function)[gold_words]
    system_counts = _count_children(system, _has_relation_in(system, _FUNCTION_RELATIONS))
    is_equal: BoolArray = correct_counts == system_counts[alignment.system_words]
    is_equal &= correct_counts == gold_counts
    return is_equal


def _score_enhanced_graphs(alignment: Alignment) -> dict[str, Score]:
    if not (has_enhanced_graph(alignment.gold) and has_enhanced_graph(alignment.system)):
        return {}
    gold, system = extract_edges(alignment.gold), extract_edges(alignment.system)
    exact_count = count_matching_edges(alignment, gold, system)
    universal_count = count_matching_edges(
        alignment, gold.remove_subtypes(), system.remove_subtypes()
    )
    return {
        "ELAS": Score(exact_count, len(gold.heads), len(system.heads)),
        "EULAS": Score(universal_count, len(gold.heads), len(system.heads)),
    }
