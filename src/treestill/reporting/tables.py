"""Evaluation results as tables of strings, for the terminal and for HTML pages."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from treestill.evaluation.comparison import Comparison
from treestill.evaluation.error_analysis import BreakdownRow
from treestill.evaluation.scores import Score
from treestill.reporting.trees import align_cells

METRIC_DESCRIPTIONS = {
    "Tokens": "Surface tokens with the correct boundaries.",
    "Sentences": "Sentences with the correct boundaries.",
    "Words": "Syntactic words that align, after multiword tokens are split.",
    "UPOS": "Words with the correct universal part of speech.",
    "XPOS": "Words with the correct language-specific tag.",
    "UFeats": "Words with all universal morphological features correct.",
    "AllTags": "Words with correct UPOS, XPOS and features.",
    "Lemmas": "Words with the correct lemma.",
    "UAS": "Unlabelled attachment score: words with the correct head.",
    "LAS": "Labelled attachment score: words with the correct head and relation.",
    "CLAS": "LAS on content words only.",
    "MLAS": "CLAS that also requires correct UPOS, features and attached function words.",
    "BLEX": "CLAS that also requires the correct lemma.",
    "ELAS": "Correct edges of the enhanced graph (DEPS).",
    "EULAS": "ELAS that ignores relation subtypes.",
}

_BREAKDOWN_CATEGORIES = {
    "word": "Whether the form occurs in the training data, or only in what self-training added.",
    "head word": "The same for the word's gold head.",
    "tag": "The gold UPOS.",
    "arc length": "The distance in words to the gold head.",
    "relation": "The gold relation, without its subtype.",
}


class Table(NamedTuple):
    """A table whose first column names the rows.

    Attributes:
        title: The caption.
        columns: The heading of each column, with its explanation for HTML pages.
        rows: The cells.
        bars: A signed value for each row, which HTML pages draw as a bar.
        bar_description: What the bars show.
    """

    title: str
    columns: Mapping[str, str]
    rows: Sequence[Sequence[str]]
    bars: Sequence[float] = ()
    bar_description: str = ""

    def to_text(self) -> str:
        """Return the title, headings and rows as aligned lines."""
        names, *values = zip(self.columns, *self.rows, strict=True)
        columns = [align_cells(names), *(align_cells(cells, "right") for cells in values)]
        heading, *lines = ("  ".join(cells) for cells in zip(*columns, strict=True))
        lines = [heading, "-" * len(heading), *lines]
        return "\n".join([self.title, *lines] if self.title else lines)


def build_score_table(scores: Mapping[str, Score], title: str = "") -> Table:
    """Build the table of the result of `evaluate`."""
    rows = [
        [name, f"{score.precision:.2f}", f"{score.recall:.2f}", f"{score.f1:.2f}"]
        for name, score in scores.items()
    ]
    return Table(title, dict.fromkeys(("Metric", "Precision", "Recall", "F1"), ""), rows)


def build_label_table(counts: Mapping[str, Mapping[str, int]]) -> Table:
    """Build the table of the result of `count_labels`."""
    headings = "Tag set", "Tags", "Rare tags", "Dependency labels", "Rare labels"
    rows = [[tagset, *(f"{count:,}" for count in row.values())] for tagset, row in counts.items()]
    return Table("", dict.fromkeys(headings, ""), rows)


def build_f1_table(comparison: Comparison) -> Table:
    """Build the table of both systems' F1, for the metrics that both have."""
    names = [name for name in comparison.a if name in comparison.b]
    changes = [comparison.b[name].f1 - comparison.a[name].f1 for name in names]
    return Table(
        title="F1",
        columns={
            "Metric": "A metric of the official Universal Dependencies scorer.",
            "A": "A's F1, in percent.",
            "B": "B's F1, in percent.",
            "Change": "B's F1 minus A's, in points.",
        },
        rows=[
            [name, f"{comparison.a[name].f1:.2f}", f"{comparison.b[name].f1:.2f}", f"{change:+.2f}"]
            for name, change in zip(names, changes, strict=True)
        ],
        bars=changes,
        bar_description="The change: green where B is better, red where A is.",
    )


def build_breakdown_table(name: str, rows: Sequence[BreakdownRow]) -> Table:
    """Build the table of one entry of `Comparison.breakdowns`."""
    return Table(
        title=f"Correct head and relation, by {name}",
        columns={
            name.capitalize(): _BREAKDOWN_CATEGORIES[name],
            "Words": "The number of gold words in the category.",
            "A": "The number of them to which A gives the correct head and relation.",
            "B - A": "How many more B gets correct.",
            "% of A's errors": "The category's percentage of all words that A gets incorrect.",
            "LAS change": "B's LAS on the category minus A's, in points.",
        },
        rows=[
            [
                row.category,
                str(row.total),
                str(row.a),
                f"{row.b - row.a:+}",
                f"{row.error_share:.1f}",
                f"{row.las_change:+.2f}",
            ]
            for row in rows
        ],
        bars=[row.b - row.a for row in rows],
        bar_description="B - A, scaled to the largest value in its table.",
    )


def build_confusion_table(comparison: Comparison) -> Table:
    """Build the table of the most frequently confused relations."""
    return Table(
        title="Most frequent confusions",
        columns={
            "Relation": "The gold relation, and the one predicted instead.",
            "A": "The number of words on which A makes this error.",
            "B": "The number of words on which B makes it.",
        },
        rows=[
            [f"{confusion.gold} as {confusion.predicted}", str(confusion.a), str(confusion.b)]
            for confusion in comparison.confusions
        ],
    )


def format_significance(comparison: Comparison) -> str:
    """Return the difference in LAS with its confidence interval and p-value."""
    low, high = comparison.interval
    return (
        f"LAS of B minus A: {comparison.difference:+.2f} (95% interval {low:+.2f} to {high:+.2f}); "
        f"p = {comparison.p_value:.3g} in {comparison.trials:,} trials"
    )


def format_comparison(comparison: Comparison) -> str:
    """Return all tables of `comparison`, and its significance, as text."""
    tables = [
        build_f1_table(comparison),
        *(build_breakdown_table(name, rows) for name, rows in comparison.breakdowns.items()),
        build_confusion_table(comparison),
    ]
    return "\n\n".join([*(table.to_text() for table in tables), format_significance(comparison)])
