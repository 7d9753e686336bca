"""Learning a tokenizer from a treebank and, optionally, raw text and word lists."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise

from treestill.corpus.misc import parse_spacing
from treestill.corpus.sentence import Sentence
from treestill.features.hashing import normalize_form
from treestill.tokenizer.atoms import split_atoms, split_chunks
from treestill.tokenizer.classifier import BoundaryFeatures, Weights, fit_weights
from treestill.tokenizer.data import LanguageData, TokenizerData
from treestill.tokenizer.features import (
    NEVER,
    NUMBER_BEFORE_NAME,
    NUMBER_FIRST,
    SHORT_WORD_BEFORE_LOWER_CASE,
    BoundaryFeatureExtractor,
)
from treestill.tokenizer.layout_training import fit_line_weights
from treestill.tokenizer.multiword import learn_word_rules
from treestill.tokenizer.network_training import build_vocabulary, train_network
from treestill.tokenizer.raw_statistics import RawStatistics
from treestill.tokenizer.tokens import TokenFeatureExtractor

MAX_SENTENCES = 30_000
"""More treebank sentences than this add time and no accuracy."""
MIN_NETWORK_SENTENCES = 3000
MIN_NETWORK_RAW_CHARACTERS = 3_000_000
"""With a smaller treebank, or less text with one sentence a line, no network is trained."""

_MIN_LAYOUT_SENTENCES = 1000
_MAX_WORD_TYPES = 20_000
_UNSEEN_ABBREVIATION_LOG_ODDS = -3.0
"""Treebanks have fewer abbreviations than new text, and more sentences starting in lower case."""
_NO_ORDINALS_LOG_ODDS = 6.0
_MIN_ORDINAL_CHARACTERS = 1_000_000
"""If this many characters show no ordinal with a full stop, the language has none."""
_CLOSING_PUNCTUATION = ("''", "”", "’", "»", "›", ")", "]")


def learn_tokenizer(
    sentences: Sequence[Sentence], raw: Iterable[str] = (), language: LanguageData | None = None
) -> TokenizerData:
    """Learn a tokenizer that follows the conventions of a treebank. The result is deterministic.

    Args:
        sentences: The treebank, in document order.
        raw: Unannotated text, in pieces that are read once: sentences, or parts of a file. It
            shows abbreviations and ordinals and, if it has one sentence a line, sentence ends.
        language: Word lists, to which those that are learned are added.
    """
    if len(sentences) > MAX_SENTENCES:  # runs of neighbours, spread over the whole treebank
        fraction = MAX_SENTENCES / len(sentences)
        sentences = [s for index, s in enumerate(sentences) if index % 1000 < 1000 * fraction]
    has_spacing = any("Space" in row.misc for s in sentences for row in s.get_token_rows())
    aligned_texts = [_align_tokens(sentence, has_spacing) for sentence in sentences]
    texts = [text for text, _ in aligned_texts]
    separators = [*("\n\n" if s.starts_paragraph else " " for s in sentences[1:]), "\n\n"]
    separators = separators[: len(texts)]
    statistics = RawStatistics(raw, texts)

    data = _learn_word_lists(sentences, statistics, language or LanguageData())
    extractor = TokenFeatureExtractor(data)
    data.token_weights = fit_weights(
        example
        for text, token_ends in aligned_texts
        for example in _iter_token_examples(text, token_ends, extractor)
    )
    data.word_rules = learn_word_rules(sentences, data.words)
    raw_length = sum(map(len, statistics.sentence_pieces))
    if len(sentences) >= MIN_NETWORK_SENTENCES and raw_length >= MIN_NETWORK_RAW_CHARACTERS:
        data.network = build_vocabulary(sentences, statistics)
        data.network = train_network(data, texts, separators, statistics.sentence_pieces)
    else:
        data.sentence_weights = _fit_sentence_weights(
            data, texts, separators, statistics.character_count
        )
    if len(sentences) >= _MIN_LAYOUT_SENTENCES:
        data.line_weights = fit_line_weights(data, texts, separators)
    return data


def _learn_word_lists(
    sentences: Sequence[Sentence], statistics: RawStatistics, language: LanguageData
) -> TokenizerData:
    word_counts: Counter[str] = Counter()
    split_stop_counts: Counter[str] = Counter()
    for sentence in sentences:
        forms = [normalize_form(row.form) for row in sentence.get_token_rows()]
        word_counts.update(form for form, following in pairwise([*forms, ""]) if following != ".")
        split_stop_counts.update(a.lower() for a, b in pairwise(forms[:-1]) if b == ".")
    kept_stop_counts: Counter[str] = Counter()
    for form, count in word_counts.items():
        if form.endswith("."):
            kept_stop_counts[form[:-1].lower()] += count
    min_count = 2 if len(word_counts) > _MAX_WORD_TYPES else 1

    # A provided list is more reliable than the counts about the kind of an abbreviation.
    learned = set(statistics.find_abbreviations()) - set(language.numeric_abbreviations)
    abbreviations = learned.union(language.abbreviations, language.non_final_abbreviations)
    numeric = {*language.numeric_abbreviations, *statistics.find_numeric_abbreviations()}
    suspension_words = {*language.suspension_words, *statistics.find_suspension_words()}
    first_counts = Counter(sentence.form[0] for sentence in sentences)
    last_counts = Counter(sentence.form[-1] for sentence in sentences)
    return TokenizerData(
        words={word: count for word, count in word_counts.items() if count >= min_count},
        abbreviations=sorted(abbreviations),
        ordinal_cues=statistics.find_ordinal_cues(),
        # `»` opens a quotation in some treebanks.
        closers=[mark for mark in _CLOSING_PUNCTUATION if first_counts[mark] <= last_counts[mark]],
        language=replace(
            language,
            numeric_abbreviations=sorted(numeric - abbreviations),
            suspension_words=sorted(suspension_words),
        ),
        dotted_tokens=sorted(
            word
            for word in abbreviations | numeric
            if kept_stop_counts[word] >= split_stop_counts[word]
        ),
        non_final_words=statistics.find_non_final_words(),
        hyphenated_words=statistics.find_hyphenated_words(),
    )


def _align_tokens(sentence: Sentence, has_spacing: bool) -> tuple[str, set[int]]:
    """Return the text of `sentence`, and the offsets at which its tokens end.

    The text is `# text` if that fits the tokens. Otherwise it is built from the spacing in MISC
    or, if the treebank has none, from the usual spacing of punctuation.
    """
    rows = sentence.get_token_rows()
    forms = [row.form for row in rows]
    text, ends = sentence.comment("text") or "", [0]
    for form in forms:
        start = text.find(form, ends[-1])
        if start < 0 or text[ends[-1] : start].strip():
            break
        ends.append(start + len(form))
    if len(ends) > len(forms) and (has_spacing or text != " ".join(forms)):
        return text, set(ends)
    if has_spacing:
        gaps = [" " * bool(parse_spacing(row.form, row.misc)[2]) for row in rows]
    else:
        gaps = [" " * _is_usually_spaced(*pair) for pair in pairwise([*forms, "."])]
    parts = list(chain.from_iterable(zip(forms, gaps, strict=True)))
    return "".join(parts[:-1]), set(list(accumulate(map(len, parts)))[::2])


def _is_usually_spaced(form: str, following: str) -> bool:
    opens = len(form) == 1 and unicodedata.category(form) == "Ps"
    closes = all(c in ".,;:!?" or unicodedata.category(c) == "Pe" for c in following)
    return not (opens or closes)


def _iter_token_examples(
    text: str, token_ends: set[int], extractor: TokenFeatureExtractor
) -> Iterator[tuple[BoundaryFeatures, bool]]:
    leading_gap, chunks, gaps = split_chunks(text)
    position = len(leading_gap)
    for index, (chunk, gap) in enumerate(zip(chunks, gaps, strict=True)):
        is_ascii_word = chunk.isascii() and chunk.isalpha()
        if not is_ascii_word and len(atoms := split_atoms(chunk)) > 1:
            features = list(map(extractor.describe_atom, atoms))
            boundaries = extractor.extract_token_ends(features, index == len(chunks) - 1)
            labels = (position + end in token_ends for end in accumulate(map(len, atoms[:-1])))
            yield from zip(boundaries, labels, strict=True)
        position += len(chunk) + len(gap)


def _fit_sentence_weights(
    data: TokenizerData, texts: Sequence[str], separators: Sequence[str], character_count: int
) -> Weights:
    """Fit the linear classifier, and shift it toward what new text has and a treebank can lack."""
    extractor = BoundaryFeatureExtractor(data.words, data.abbreviations, data.ordinal_cues)
    weights = fit_weights(_iter_sentence_examples(texts, separators, extractor), penalty=0.3)
    shifts = dict.fromkeys(SHORT_WORD_BEFORE_LOWER_CASE, _UNSEEN_ABBREVIATION_LOG_ODDS)
    if not data.ordinal_cues and character_count >= _MIN_ORDINAL_CHARACTERS:
        shifts |= dict.fromkeys(NUMBER_BEFORE_NAME, _NO_ORDINALS_LOG_ODDS)
        shifts |= dict.fromkeys(NUMBER_FIRST, -_NO_ORDINALS_LOG_ODDS)
    for feature, shift in shifts.items():
        weights[feature] = round(weights.get(feature, 0) + shift, 2)
    return weights


def _iter_sentence_examples(
    texts: Sequence[str], separators: Sequence[str], extractor: BoundaryFeatureExtractor
) -> Iterator[tuple[BoundaryFeatures, bool]]:
    described = extractor.chunk_features
    chunk_lists = [*(split_chunks(text)[1] for text in texts), []]
    for (sentence, next_sentence), separator in zip(pairwise(chunk_lists), separators, strict=True):
        chunks = sentence
        # A heading that ends its paragraph says nothing about running text.
        if sentence and (separator == " " or described[sentence[-1]].has_terminal):
            chunks = sentence + next_sentence[:1]
        for index, (chunk, following) in enumerate(pairwise(chunks)):
            if described[chunk].may_end or described[following].may_start:
                boundary = extractor.extract_sentence_end(chunks, 0, index)
                if boundary != NEVER:
                    yield boundary, index == len(sentence) - 1
