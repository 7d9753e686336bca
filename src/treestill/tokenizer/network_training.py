"""Training the sentence network: first on raw lines, then on the treebank."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, batched

import numpy as np

from treestill.arrays import BoolArray
from treestill.corpus.sentence import Sentence
from treestill.features.hashing import normalize_form
from treestill.tokenizer import network
from treestill.tokenizer.analysis import AnalyzedChunks
from treestill.tokenizer.chunk_flags import ChunkFlags
from treestill.tokenizer.data import TokenizerData
from treestill.tokenizer.network import InputEncoder, NetworkData
from treestill.tokenizer.optimization import NO_ROW, Examples, NetworkTrainer
from treestill.tokenizer.raw_statistics import RawStatistics
from treestill.tokenizer.tokenizer import Tokenizer

_WORD_COUNT = 13_000
_PRETRAINING_RATE = 4e-3
_FINE_TUNING_RATE = 3e-3
# The fractions of sentences that lose their final punctuation, to imitate headings: in the raw
# text, and in each copy of the treebank.
_RAW_UNPUNCTUATED_FRACTION = 0.35
_PRETRAINING_UNPUNCTUATED_FRACTIONS = (0.0, 0.3)
_FINE_TUNING_UNPUNCTUATED_FRACTIONS = (0.0, 0.0, 0.1)
_FINE_TUNING_RAW_STRIDE = 30
_OTHER_GAP_FRACTION = 0.03
_RECASED_FRACTION = 0.2
_SENTENCES_PER_TEXT = 20_000


def build_vocabulary(sentences: Sequence[Sentence], statistics: RawStatistics) -> NetworkData:
    """Return a network without weights, for the most frequent strings in `statistics`."""
    words, suffixes, leading, trailing = (Counter[str]() for _ in range(4))
    for prefix, core, suffix, count in statistics.chunk_parts:
        key = network.get_word_key(core)
        words[key] += count
        suffixes[key[-network.SUFFIX_LENGTH :].lower()] += 1
        leading[prefix] += count
        trailing[suffix] += count
    form_counts = Counter(normalize_form(form) for s in sentences for form in s.form)
    finite_counts = Counter(
        normalize_form(form)
        for sentence in sentences
        for form, upos, feats in zip(sentence.form, sentence.upos, sentence.feats, strict=True)
        if upos in ("VERB", "AUX") and ("VerbForm=Fin" in feats or "VerbForm" not in feats)
    )
    # Give the treebank's genre as much weight as all the raw text.
    weight = words.total() // max(form_counts.total(), 1)
    words.update({form: weight * (n - 1) for form, n in form_counts.items() if form in words})

    def get_most_common(counts: Counter[str], size: int) -> list[str]:
        return [string for string, count in counts.most_common(size) if string and count > 2]

    vocabulary = get_most_common(words, _WORD_COUNT)
    return NetworkData(
        vocabulary,
        get_most_common(suffixes, (1 << network.SUFFIX_BITS) - 1),
        get_most_common(leading, (1 << network.LEADING_BITS) - 1),
        get_most_common(trailing, (1 << network.TRAILING_BITS) - 1),
        [i for i, word in enumerate(vocabulary, 1) if finite_counts[word] > form_counts[word] / 3],
    )


def analyze_sentences(
    tokenizer: Tokenizer, texts: Sequence[str], separators: Sequence[str]
) -> tuple[AnalyzedChunks, BoolArray]:
    """Analyze `texts`, each followed by its separator; also return which chunks end one."""
    parts = [part for pair in zip(texts, separators, strict=True) for part in pair]
    analyzed = tokenizer.analyze_texts(["".join(parts)], "text")
    ends = list(accumulate(map(len, parts), initial=analyzed.chunked.text_offsets.item(0)))[1::2]
    return analyzed, np.isin(analyzed.chunked.ends, ends)


def remove_final_punctuation(texts: Iterable[str], fraction: float, seed: int) -> list[str]:
    """Return `texts`, a random `fraction` of them without their final punctuation."""
    generator = random.Random(seed)
    return [
        text.rstrip(".!? ") or text if generator.random() < fraction else text for text in texts
    ]


def _build_examples(
    tokenizer: Tokenizer, texts: Sequence[str], separators: Sequence[str], is_raw: bool
) -> Examples:
    analyzed, is_end = analyze_sentences(tokenizer, texts, separators)
    splitter = tokenizer.sentence_splitter
    decisions = splitter.apply_rules(analyzed, True)
    candidates = splitter.find_candidates(analyzed, decisions)
    # A line break can end a sentence at any gap, so the network must know the other gaps too.
    is_sampled = np.random.default_rng(len(is_end)).random(len(is_end)) < _OTHER_GAP_FRACTION
    is_sampled = (is_sampled | is_end) & decisions.is_open
    is_sampled[candidates] = True
    candidates = is_sampled.nonzero()[0]
    type_rows, windows, summaries = splitter.build_network_inputs(analyzed, decisions, candidates)
    rows = np.empty((len(candidates), windows.shape[1] + 2, type_rows.shape[1]), np.uint16)
    rows[:, :-2] = type_rows.astype(np.uint16)[windows]
    rows[:, -2:, :-1] = summaries
    rows[:, -2:, -1] = NO_ROW
    examples = Examples(rows, is_end[candidates], np.full(len(candidates), is_raw))
    if not is_raw:
        return examples
    # A raw line can hold two sentences, so an inner gap that looks like an end has no label.
    looks_final = (analyzed.flags[candidates] & ChunkFlags.TERMINAL != 0) & (
        analyzed.flags[candidates + 1] & ChunkFlags.MAY_START != 0
    )
    looks_final &= analyzed.flags[candidates] & ChunkFlags.DIGIT == 0
    return examples.select(examples.labels | ~looks_final)


def _build_raw_examples(tokenizer: Tokenizer, pieces: Sequence[str]) -> list[Examples]:
    """Return the gaps of the lines of `pieces`, joined as running text."""
    lines = []
    for piece in pieces:
        piece_lines = piece.splitlines()
        # A piece of a file can start and end in mid-line.
        lines += piece_lines[1:-1] if len(piece_lines) > 2 else piece_lines
    lines = [line for line in map(str.strip, lines) if line]
    random.Random(0).shuffle(lines)
    lines = remove_final_punctuation(lines, _RAW_UNPUNCTUATED_FRACTION, 0)
    _perturb_case(lines)
    return [
        _build_examples(tokenizer, texts, [" "] * len(texts), is_raw=True)
        for texts in batched(lines, _SENTENCES_PER_TEXT, strict=False)
    ]


def _perturb_case(lines: list[str]) -> None:
    """Capitalize inner words, and lower-case some starts, so that case alone decides nothing."""
    generator = random.Random(0)
    for index, line in enumerate(lines):
        if generator.random() < _RECASED_FRACTION and lines[index - 1][-1].isalnum():
            line = line[0].lower() + line[1:]
        if generator.random() < _RECASED_FRACTION:
            start = line.find(" ", generator.randrange(len(line))) + 1
            line = line[:start] + line[start].upper() + line[start + 1 :]
        lines[index] = line


def train_network(
    data: TokenizerData, texts: Sequence[str], separators: Sequence[str], raw_pieces: Sequence[str]
) -> NetworkData:
    """Return `data.network` with weights.

    Args:
        data: A tokenizer whose network has its vocabularies.
        texts: The sentences of the treebank.
        separators: The white space after each of them.
        raw_pieces: Text with one sentence a line.
    """
    assert data.network
    tokenizer = Tokenizer(data)

    def copy_treebank(fractions: Sequence[float]) -> list[Examples]:
        return [
            _build_examples(
                tokenizer, remove_final_punctuation(texts, fraction, 0), separators, is_raw=False
            )
            for fraction in fractions
        ]

    raw = _build_raw_examples(tokenizer, raw_pieces)
    trainer = NetworkTrainer(InputEncoder(data.network).row_count)
    examples = Examples.concatenate(raw + copy_treebank(_PRETRAINING_UNPUNCTUATED_FRACTIONS))
    trainer.train_epoch(examples, _PRETRAINING_RATE)
    raw = [part.select(slice(None, None, _FINE_TUNING_RAW_STRIDE)) for part in raw]
    examples = Examples.concatenate(raw + copy_treebank(_FINE_TUNING_UNPUNCTUATED_FRACTIONS))
    trainer.train_epoch(examples, _FINE_TUNING_RATE)
    return trainer.export_network(data.network)
