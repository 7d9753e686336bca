"""Learn the tokenizer of a bundled model, and write it as JSON.

DATA holds treebanks/NAME/{train,dev,test}.conllu, raw/LANGUAGE.txt.xz and, optionally,
raw/LANGUAGE-extra.txt.xz. The word lists are in model_data/LANGUAGE/tokenizer.toml.
"""

import argparse
import json
import tomllib
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import treestill
from treestill.io.streams import read_text
from treestill.tokenizer.data import LanguageData, TokenizerData
from treestill.tokenizer.training import learn_tokenizer

TREEBANKS = {
    "de": ["de_gsd"],
    "en": ["en_ewt"],
    "nl": ["nl_alpino", "nl_lassysmall"],
    "sv": ["sv_talbanken"],
}


def read_language_data(language: str) -> LanguageData:
    """Return the word lists of `language`."""
    path = Path(__file__).parent / "model_data" / language / "tokenizer.toml"
    return LanguageData(**tomllib.loads(path.read_text("utf-8")))


def read_training_sentences(language: str, data: Path) -> list[treestill.Sentence]:
    """Return the training sentences of `language` that are in no dev or test set."""

    def read_split(split: str) -> Iterator[treestill.Sentence]:
        for name in TREEBANKS[language]:
            yield from treestill.read_conllu(data / "treebanks" / name / f"{split}.conllu")

    held_out = {tuple(s.form) for split in ("dev", "test") for s in read_split(split)}
    sentences, starts_paragraph = [], False
    for sentence in read_split("train"):
        if tuple(sentence.form) in held_out:
            starts_paragraph |= sentence.starts_paragraph
            continue
        if starts_paragraph:  # the paragraph's first sentence was left out
            sentence.comments.insert(0, "# newpar")
        sentences.append(sentence)
        starts_paragraph = False
    return sentences


def read_raw_text(language: str, data: Path) -> Iterator[str]:
    """Yield all raw text of `language`, in pieces."""
    for path in sorted((data / "raw").glob(f"{language}*.txt.xz")):
        yield from read_text(path)


def build_tokenizer(language: str, data: Path) -> TokenizerData:
    """Learn the tokenizer of `language` from the treebanks and raw text under `data`."""
    sentences = read_training_sentences(language, data)
    return learn_tokenizer(sentences, read_raw_text(language, data), read_language_data(language))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", choices=TREEBANKS)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="default: LANGUAGE.json")
    arguments = parser.parse_args()
    stored = asdict(build_tokenizer(arguments.language, arguments.data))
    output = arguments.output or Path(f"{arguments.language}.json")
    output.write_text(json.dumps(stored, separators=(",", ":")))
