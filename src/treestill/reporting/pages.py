"""Self-contained HTML pages, and `show`, which draws the trees of a file."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Literal

from treestill.corpus.conllu import read_conllu
from treestill.corpus.sentence import MAX_WORDS, Sentence
from treestill.errors import TreestillError
from treestill.evaluation.comparison import Comparison
from treestill.evaluation.error_analysis import HighlightedTree
from treestill.io.atomic_writes import write_atomically
from treestill.io.formats import get_format_suffix
from treestill.io.streams import STANDARD_STREAM, StrPath, get_source_name
from treestill.io.validation import check_paths
from treestill.model_format.run_report import RunReport
from treestill.reporting import run_tables, tables
from treestill.reporting.curves import build_curve_plots
from treestill.reporting.trees import ArcHighlight, render_svg, render_text

if TYPE_CHECKING:
    from jinja2 import Environment

type TreeFormat = Literal["text", "svg", "html"]

_FORMATS_BY_SUFFIX: dict[str, TreeFormat] = {".svg": "svg", ".html": "html", ".htm": "html"}


@cache
def _get_environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    def render_tree(
        sentence: Sentence,
        highlights: Mapping[int, ArcHighlight] | None = None,
        word_labels: Mapping[int, str] | None = None,
    ) -> Markup:
        return Markup(render_svg(sentence, highlights, word_labels))

    environment = Environment(
        loader=PackageLoader("treestill"), autoescape=True, undefined=StrictUndefined
    )
    environment.globals["tree"] = render_tree
    return environment


def render_template(template: str, **values: object) -> Iterator[str]:
    """Yield the text of a template, in pieces. Values are HTML-escaped.

    Templates can call `tree(...)`, with the parameters of `render_svg`.
    """
    return _get_environment().get_template(template).generate(**values)


def render_comparison_page(comparison: Comparison, name_a: str, name_b: str) -> str:
    """Render the page of `comparison`, whose systems are called `name_a` and `name_b`."""
    values = _build_comparison_values(comparison, name_a, name_b)
    return "".join(render_template("comparison.html", title="Comparison", **values))


def render_run_page(report: RunReport, comparison: Comparison, compared_stage: str) -> str:
    """Render a run's `report.html`. `comparison` is of its first stage with `compared_stage`."""
    references = run_tables.find_references(report)
    metric = run_tables.get_main_metric(references[0].get_scores(report.stages[0]))
    pieces = render_template(
        "report.html",
        title=f"treestill {report.recipe}: the best stage is {report.best}",
        stage_tables=[run_tables.build_stage_table(report, reference) for reference in references],
        raw_text_tables=run_tables.build_raw_text_tables(report),
        plots=build_curve_plots({stage.name: stage.curve for stage in report.stages}),
        score_label=references[0].axis_label.format(metric),
        reference=references[0].description,
        **_build_comparison_values(comparison, report.stages[0].name, compared_stage),
    )
    return "".join(pieces)


def _build_comparison_values(comparison: Comparison, name_a: str, name_b: str) -> dict[str, object]:
    """Return the variables of the template `comparison.html`."""
    f1_table = tables.build_f1_table(comparison)
    return {
        "name_a": name_a,
        "name_b": name_b,
        "significance": tables.format_significance(comparison),
        "f1_table": f1_table,
        "metrics": {name: tables.METRIC_DESCRIPTIONS[name] for name, *_ in f1_table.rows},
        "breakdown_tables": [
            tables.build_breakdown_table(name, rows) for name, rows in comparison.breakdowns.items()
        ],
        "confusion_table": tables.build_confusion_table(comparison),
        "changes": [
            change
            for change in comparison.changes
            if all(len(tree.sentence) <= MAX_WORDS for tree in change.a + change.b)
        ],
        "get_highlights": _get_highlights,
    }


def _get_highlights(tree: HighlightedTree) -> dict[int, ArcHighlight]:
    return {
        word: "correct" if is_correct else "incorrect"
        for word, is_correct in tree.highlights.items()
    }


def show(
    path: StrPath,
    output: StrPath = STANDARD_STREAM,
    format: TreeFormat | None = None,
    sentence: int | None = None,
    encoding: str = "utf-8",
) -> None:
    """Draw the dependency trees of a CoNLL-U file.

    Args:
        path: The file, or `-` for standard input.
        output: The file to write, or `-` for standard output.
        format: `text`, `svg` or `html`. By default the suffix of `output`, or else `text`.
        sentence: The 1-based number of the only sentence to draw.
        encoding: The encoding of `path`.

    Raises:
        TreestillError: The file is invalid, has no such sentence, or is also the output.
    """
    if format not in (None, "text", "svg", "html"):
        raise TreestillError(f"`format` is {format!r}; expected text, svg or html", "format")
    if sentence is not None and sentence < 1:
        raise TreestillError(f"`sentence` is {sentence}; expected at least 1", "sentence")
    check_paths([path], [output])
    sentences: Iterable[Sentence] = read_conllu(path, encoding)
    if sentence is not None:
        sentences = list(islice(sentences, sentence - 1, sentence))
        if not sentences:
            raise TreestillError(f"{get_source_name(path)}: there is no sentence {sentence}")
    sentences = _check_lengths(sentences)
    pieces: Iterable[str]
    match format or _FORMATS_BY_SUFFIX.get(get_format_suffix(output), "text"):
        case "svg":
            pieces = [render_svg(list(sentences)), "\n"]
        case "html":
            pieces = render_template("trees.html", title="Trees", sentences=sentences)
        case "text":
            pieces = (render_text(tree) + "\n" for tree in sentences)
    with write_atomically(output) as stream:
        for piece in pieces:
            stream.write(piece.encode())


def _check_lengths(sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    for sentence in sentences:
        sentence.check_length()
        yield sentence
