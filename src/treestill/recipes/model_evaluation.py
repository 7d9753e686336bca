"""Parsing a gold corpus with a model and scoring the result, in one step."""

from collections.abc import Iterable

from treestill.corpus.block import SentenceBlock
from treestill.corpus.sentence import Sentence
from treestill.errors import TreestillError
from treestill.evaluation.alignment import Alignment
from treestill.evaluation.flat_corpus import Corpus, FlatCorpus, get_source, remove_spaces
from treestill.evaluation.scores import Score, compute_scores
from treestill.io.streams import StrPath
from treestill.io.validation import check_paths
from treestill.runtime.options import ParseOptions
from treestill.runtime.parser import Parser, load


def evaluate_model(
    gold: Corpus, model: StrPath | Parser, *, encoding: str = "utf-8"
) -> dict[str, dict[str, Score]]:
    """Parse the text of `gold` with `model`, and score it with the official UD metrics.

    Args:
        gold: The reference analysis: a CoNLL-U file, or sentences. It is not modified.
        model: A model's name or directory, or a loaded `Parser`.
        encoding: The encoding of the file.

    Returns:
        Two results of `evaluate`. For `raw_text` the model also finds the tokens and sentences, in
        the result of `build_raw_text`. For `gold_tokens` it gets the gold words, and no annotation.

    Raises:
        TreestillError: `gold` is invalid or empty, or `model` cannot be loaded.
    """
    check_paths([get_source(gold)])
    parser = model if isinstance(model, Parser) else load(model)
    gold_corpus = FlatCorpus(gold, encoding)
    if not len(gold_corpus):
        raise TreestillError("`gold` has no sentences", parameter="gold")
    gold_corpus.block.check_lengths()
    sentences = gold_corpus.block.to_sentences()
    raw_block, _ = parser.parse_block([build_raw_text(sentences)], ParseOptions())
    from_raw_text = FlatCorpus(raw_block)
    # The tokenizer treats some invisible characters as spaces, which gold forms may contain.
    from_raw_text.rebase(gold_corpus.characters)
    on_gold_tokens = SentenceBlock(gold_corpus.block.form, gold_corpus.block.boundaries)
    on_gold_tokens.multiwords = gold_corpus.block.multiwords
    parser.annotate_block(on_gold_tokens, ParseOptions(input="conllu"))
    return {
        "raw_text": compute_scores(Alignment(gold_corpus, from_raw_text)),
        "gold_tokens": compute_scores(Alignment(gold_corpus, FlatCorpus(on_gold_tokens))),
    }


def build_raw_text(sentences: Iterable[Sentence]) -> str:
    """Join the texts of `sentences` with spaces, and with a blank line before each paragraph.

    A paragraph starts at `# newpar` or `# newdoc`. Where `# text` is missing or contradicts the
    tokens, the text is rebuilt from the tokens and their `SpaceAfter`.
    """
    pieces = []
    for sentence in sentences:
        text, token_text = sentence.text, sentence.join_tokens()
        if remove_spaces(text) != remove_spaces(token_text):
            text = token_text
        pieces += ["\n\n" if sentence.starts_paragraph else " ", text]
    return "".join(pieces[1:]) + "\n"
