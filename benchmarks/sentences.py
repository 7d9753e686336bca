"""Measure Tokens, Words and Sentences F1 with the official scorer, in three layouts of the text.

plain    the sentences joined by spaces, with a blank line between paragraphs
lines    a line break after each sentence without final punctuation, and after each paragraph
wrapped  the plain text, hard-wrapped at 72 columns
"""

import argparse
import io
import json
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

from udtools import udeval

import treestill
from treestill.corpus.conllu import format_block
from treestill.tokenizer.data import TokenizerData
from treestill.tokenizer.tokenizer import Tokenizer

METRICS = ("Tokens", "Words", "Sentences")
WRAP_WIDTH = 72
FINAL_PUNCTUATION = re.compile(r"[.!?…][\s\"'”“’»«)\]]*$")


def build_layouts(sentences: Sequence[treestill.Sentence]) -> dict[str, str]:
    """Return the text of `sentences` in each layout."""
    plain = "".join(("\n\n" if s.starts_paragraph else " ") + s.text for s in sentences).lstrip()
    lines, ends_line = [], False
    for sentence in sentences:
        lines += "\n" if ends_line or sentence.starts_paragraph else " ", sentence.text
        ends_line = not FINAL_PUNCTUATION.search(sentence.text)
    wrapped = "\n\n".join(
        textwrap.fill(paragraph, WRAP_WIDTH, break_long_words=False, break_on_hyphens=False)
        for paragraph in plain.split("\n\n")
    )
    return {"plain": plain, "lines": "".join(lines[1:]), "wrapped": wrapped}


def score_text(tokenizer: Tokenizer, text: str, gold: Path) -> dict[str, float]:
    """Return the F1 scores of the tokenized `text` against the CoNLL-U file `gold`."""
    block = tokenizer.tokenize_block(text)
    block.head = block.positions  # the scorer requires trees
    # The scorer requires the gold characters, so restore any hyphen that a line end lost.
    starts, ends = block.token_starts.tolist(), block.token_ends.tolist()
    rejoined = [index for index, cell in enumerate(block.misc.cells) if "SpacesInToken" in cell]
    originals = [" ".join(text[starts[index] : ends[index]].split()) for index in rejoined]
    block.form = block.form.replace(rejoined, originals)
    system = udeval.load_conllu(io.StringIO(format_block(block)), "system", {})
    scores = udeval.evaluate(udeval.load_conllu_file(str(gold)), system)
    return {metric: round(100 * scores[metric].f1, 2) for metric in METRICS}


def load_tokenizer(model: str) -> Tokenizer:
    """Load the tokenizer of a model, or one that is stored in a JSON file."""
    if model.endswith(".json"):
        return Tokenizer(TokenizerData.from_json(json.loads(Path(model).read_bytes())))
    return treestill.load(model).tokenizer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a model, or a tokenizer's JSON file")
    parser.add_argument("gold", type=Path, nargs="+", help="CoNLL-U files")
    arguments = parser.parse_args()
    tokenizer = load_tokenizer(arguments.model)
    for gold in arguments.gold:
        for layout, text in build_layouts(list(treestill.read_conllu(gold))).items():
            print(gold, layout, json.dumps(score_text(tokenizer, text, gold)), flush=True)
