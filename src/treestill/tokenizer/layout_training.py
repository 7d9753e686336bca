"""Learning what a line break says about a sentence end, from a treebank in several layouts."""

import random
from collections.abc import Iterator, Sequence
from itertools import batched

from treestill.tokenizer import layout
from treestill.tokenizer.classifier import BoundaryFeatures, Weights, fit_weights
from treestill.tokenizer.data import TokenizerData
from treestill.tokenizer.network_training import analyze_sentences, remove_final_punctuation
from treestill.tokenizer.tokenizer import Tokenizer

_SENTENCES_PER_DOCUMENT = 12
_PARAGRAPH_PROBABILITY = 0.2
_UNPUNCTUATED_FRACTION = 0.1
_STRAY_BREAK_PROBABILITY = 0.0005
_TERMINALS = tuple(stop + quote for stop in ".!?" for quote in ("", '"', "”", "»", ")", "''"))


def fit_line_weights(
    data: TokenizerData, texts: Sequence[str], separators: Sequence[str]
) -> Weights:
    """Return the weights for `layout.extract_line_break`.

    Args:
        data: A tokenizer that is complete except for these weights.
        texts: The sentences of the treebank.
        separators: The white space after each of them.
    """
    generator = random.Random(0)
    texts = remove_final_punctuation(texts, _UNPUNCTUATED_FRACTION, 0)
    laid_out = [
        pair
        for _ in range(2)
        for document in batched(
            zip(texts, separators, strict=True), _SENTENCES_PER_DOCUMENT, strict=False
        )
        for pair in _lay_out(document, generator)
    ]
    tokenizer = Tokenizer(data)
    analyzed, is_end = analyze_sentences(tokenizer, *zip(*laid_out, strict=True))
    if analyzed.gap_classes is None:
        return {}
    splitter = tokenizer.sentence_splitter
    decisions = splitter.apply_rules(analyzed, True)
    examples: list[tuple[BoundaryFeatures, bool]] = []
    breaks, classes = layout.find_line_breaks(
        analyzed.gap_classes, analyzed.flags, decisions.is_open
    )
    _, log_odds = splitter.score_gaps(
        analyzed, decisions, splitter.find_candidates(analyzed, decisions), breaks
    )
    offsets = layout.scale_text_log_odds(log_odds).round().tolist()
    for index, offset, *break_classes in zip(breaks, offsets, *classes, strict=True):
        prior, features = layout.extract_line_break(*break_classes)
        examples.append(((prior + offset, features), bool(is_end[index])))
    return fit_weights(examples, penalty=3.0)


def _lay_out(
    document: Sequence[tuple[str, str]], generator: random.Random
) -> Iterator[tuple[str, str]]:
    """Yield the sentences and separators of `document`, with line breaks in a random style."""
    style = generator.choice(["lines", "lines", "wrapped", "wrapped lines", "ragged"])
    width = generator.choice([40, 50, 60, 70, 72, 76, 80, 80, 100, 120])
    width = 50 if style == "ragged" else width  # verse, or a phrase a line
    jitter = generator.choice([0, 0, 0.1])  # a proportional font
    column, limit = 0, width
    for index, (text, separator) in enumerate(document):
        words = text.split(" ")
        following = document[index + 1][0].partition(" ")[0] if index + 1 < len(document) else ""
        gaps = []
        for word, next_word in zip(words, [*words[1:], following], strict=True):
            column += len(word) + 1
            is_break = "wrapped" in style and column + len(next_word) > limit
            if style == "ragged" and next_word.islower():
                is_break = column > limit * generator.uniform(0.1, 1.2)
            is_break |= generator.random() < _STRAY_BREAK_PROBABILITY
            gaps.append("\n" if is_break else " ")
            if is_break:
                column, limit = 0, round(width * (1 + generator.uniform(-jitter, jitter)))
        if not following or separator != " " or generator.random() < _PARAGRAPH_PROBABILITY / 2:
            gaps[-1] = "\n\n"
        elif "lines" in style and (
            not text.endswith(_TERMINALS) or generator.random() < _PARAGRAPH_PROBABILITY
        ):
            gaps[-1] = "\n"
        if gaps[-1] != " ":
            column = 0
        yield "".join(map(str.__add__, words, [*gaps[:-1], ""], strict=True)), gaps[-1]
