"""Time the perceptron from raw text on one core, beside UDPipe 1 trained on the same treebank.

UDPipe trains for one iteration: the size and speed of its model do not depend on their number.
"""

import argparse
from functools import partial
from pathlib import Path

from common import get_splits, record
from timing import measure_seconds
from ufal import udpipe

import treestill
from treestill.recipes.model_evaluation import build_raw_text

ONE_ITERATION = ("epochs=1;batches=50", "iterations=1", "iterations=1")


def train_udpipe(train: Path, output: Path) -> None:
    """Train a tokenizer, tagger and parser on `train`, and save them in `output`."""
    reader, sentences = udpipe.InputFormat.newConlluInputFormat(), udpipe.Sentences()
    reader.setText(train.read_text("utf-8"))
    while reader.nextSentence(sentence := udpipe.Sentence()):
        sentences.append(sentence)
    model = udpipe.Trainer.train(
        "morphodita_parsito", sentences, udpipe.Sentences(), *ONE_ITERATION
    )
    output.write_bytes(model if isinstance(model, bytes) else model.encode("latin-1"))


def main() -> None:
    """Time both parsers on the text of the dev and test sets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("model", help="a trained paper-perceptron")
    parser.add_argument("scratch", type=Path, help="a directory for UDPipe's model")
    args = parser.parse_args()
    splits = get_splits(args.treebank)
    args.scratch.mkdir(exist_ok=True)
    if not (udpipe_path := args.scratch / "udpipe.model").exists():
        train_udpipe(splits.train, udpipe_path)
    udpipe_model, nlp = udpipe.Model.load(str(udpipe_path)), treestill.load(args.model)
    pipeline = udpipe.Pipeline(udpipe_model, "tokenize", "", "", "conllu")
    sentences = [*treestill.read_conllu(splits.dev), *treestill.read_conllu(splits.test)]
    text, word_count = build_raw_text(sentences), sum(map(len, sentences))
    nlp("Hej.")  # Loads the compiled kernels.
    parsers = {
        "UDPipe 1": partial(pipeline.process, text),
        "perceptron": lambda: nlp(text).to_conllu(),
    }
    result = {"words": word_count}
    for name, parse in parsers.items():
        result[f"{name} words a second"] = round(word_count / measure_seconds(parse))
    record("perceptron_speed", args.treebank.name, result)


if __name__ == "__main__":
    main()
