"""The commands that analyze CoNLL-U: `evaluate`, `compare`, `labels` and `show`."""

import json
from typing import Annotated, Literal

from click import UsageError

import treestill
from treestill.cli.options import AsJson, Encoding, Output, Treebank
from treestill.cli.signatures import Argument, Option
from treestill.io.atomic_writes import write_text
from treestill.io.streams import STANDARD_STREAM
from treestill.io.validation import check_paths

Gold = Annotated[str, Argument(help="CoNLL-U with the gold annotation.")]
System = Annotated[str, Argument(help="A parser's CoNLL-U for the same text.")]

_MODEL_SCORE_TITLES = {"raw_text": "From raw text", "gold_tokens": "On gold tokens"}


def _print_text(text: str) -> None:
    write_text(STANDARD_STREAM, text + "\n")


def _print_json(value: object) -> None:
    _print_text(json.dumps(value, indent=2))


def evaluate(
    gold: Gold,
    system: Annotated[str | None, Argument(help="A parser's CoNLL-U for the same text.")] = None,
    model: Annotated[
        str | None,
        Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="Instead of SYSTEM: parse GOLD with this model, from raw text and on gold tokens.",
        ),
    ] = None,
    as_json: AsJson = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Score a parser's output, or a model, with the official UD metrics."""
    from treestill.evaluation.scores import scores_to_json
    from treestill.reporting.tables import build_score_table

    if (system is None) == (model is None):
        raise UsageError("expected exactly one of SYSTEM and --model")
    check_paths([gold, system], [STANDARD_STREAM])
    if system is not None:
        scores = treestill.evaluate(gold, system, encoding)
        if as_json:
            _print_json(scores_to_json(scores))
        else:
            _print_text(build_score_table(scores).to_text())
    elif model is not None:
        results = treestill.evaluate_model(gold, model, encoding=encoding)
        if as_json:
            _print_json({setting: scores_to_json(results[setting]) for setting in results})
        else:
            tables = [build_score_table(results[key], _MODEL_SCORE_TITLES[key]) for key in results]
            _print_text("\n\n".join(table.to_text() for table in tables))


def compare(
    gold: Gold,
    a: System,
    b: System,
    train: Annotated[
        str | None,
        Option(metavar="FILE", help="The training data, to separate known and unknown words."),
    ] = None,
    added: Annotated[
        str | None, Option(metavar="FILE", help="The sentences that self-training added.")
    ] = None,
    trials: Annotated[
        int, Option(min=1, max=10**7, metavar="N", help="Randomization and bootstrap trials.")
    ] = 10_000,
    seed: Annotated[int, Option(min=0, metavar="N", help="Random seed of the trials.")] = 1,
    as_json: AsJson = False,
    html: Annotated[str | None, Option(metavar="FILE", help="Also write an HTML report.")] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Test whether, and show where, B is better than A."""
    from treestill.reporting.tables import format_comparison

    check_paths([gold, a, b, train, added], [html, STANDARD_STREAM])
    comparison = treestill.compare(
        gold, a, b, train=train, added=added, trials=trials, seed=seed, encoding=encoding
    )
    if html is not None:
        from treestill.reporting.pages import render_comparison_page

        write_text(html, render_comparison_page(comparison, a, b))
    if as_json:
        _print_json(comparison.to_json())
    else:
        _print_text(format_comparison(comparison))


def labels(
    treebank: Treebank,
    tags: Annotated[
        list[str] | None, Option(metavar="TAGSET", help="Such as upos+Case. May be repeated.")
    ] = None,
    as_json: AsJson = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Count the tags and relative-position labels of each tagset. Rare ones occur <= 10 times."""
    from treestill.reporting.tables import build_label_table

    check_paths(treebank, [STANDARD_STREAM])
    counts = treestill.count_labels(treebank, tags or (), encoding)
    if as_json:
        _print_json(counts)
    else:
        _print_text(build_label_table(counts).to_text())


def show(
    file: Annotated[str, Argument(help="CoNLL-U. [default: stdin]")] = STANDARD_STREAM,
    output: Output = STANDARD_STREAM,
    format: Annotated[
        Literal["text", "svg", "html"] | None, Option(help="[default: by the output's suffix]")
    ] = None,
    sentence: Annotated[
        int | None, Option(min=1, metavar="N", help="Draw only the Nth sentence.")
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Draw trees in the terminal, as SVG or as HTML."""
    from treestill.reporting.pages import show

    show(file, output, format, sentence, encoding)
