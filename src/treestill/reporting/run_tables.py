"""The tables of a run's `report.html`."""

from typing import NamedTuple

from treestill.model_format.manifest import MetricScores
from treestill.model_format.run_report import RunReport, StageReport
from treestill.reporting.tables import METRIC_DESCRIPTIONS, Table

_STAGE_METRICS = ("UPOS", "UFeats", "Lemmas", "UAS", "LAS")

_STEP_DESCRIPTIONS = {
    "read": "Sentences read from the raw text",
    "usable": "of those, not too long and not empty",
    "not held out": "of those, not in the dev or test set",
    "distinct": "of those, without duplicates",
    "sampled": "of those, in the sample",
    "words": "Words in the sample",
}


class Reference(NamedTuple):
    """What the stages of a run are scored against.

    Attributes:
        field: The field of `StageReport` that holds the scores.
        title: The caption of their table.
        axis_label: The label of a score axis, with a placeholder for the metric.
        description: The reference, as the object of "compared with".
    """

    field: str
    title: str
    axis_label: str
    description: str

    def get_scores(self, stage: StageReport) -> MetricScores:
        """Return the scores of `stage` against this reference, which may be empty."""
        scores: MetricScores = getattr(stage, self.field)
        return scores


_REFERENCES = (
    Reference("dev", "On the dev set, with gold tokens", "Dev {}", "the dev set"),
    Reference(
        "agreement",
        "Agreement with the teacher, on held-out text",
        "Agreement ({})",
        "the teacher's parses of held-out text. These count as gold here, so the scores measure "
        "agreement with the teacher, not accuracy",
    ),
    Reference("test", "On the test set, with gold tokens", "Test {}", "the test set"),
)


def find_references(report: RunReport) -> list[Reference]:
    """Return the references that `report` has scores for. The first selects the best stage."""
    return [reference for reference in _REFERENCES if any(map(reference.get_scores, report.stages))]


def get_main_metric(scores: MetricScores) -> str:
    """Return the name of the metric that learning curves record."""
    return next((name for name in ("LAS", "UAS") if scores.get(name)), "mean tagging accuracy")


def build_stage_table(report: RunReport, reference: Reference) -> Table:
    """Build the table of each stage's cost, and its scores against `reference`."""
    stages = [stage for stage in report.stages if reference.get_scores(stage)]
    las_scores = [reference.get_scores(stage)["LAS"] for stage in stages]
    return Table(
        title=reference.title,
        columns={
            "Stage": "A model of this run. Its directory is under stages/.",
            "Words": "The number of words in one epoch of its training data.",
            "Seconds": "Its training time.",
            **{name: METRIC_DESCRIPTIONS[name] + " In percent." for name in _STAGE_METRICS},
        },
        rows=[
            [
                stage.name,
                f"{stage.words:,}",
                f"{stage.seconds:,.0f}",
                *(f"{reference.get_scores(stage)[name]:.2f}" for name in _STAGE_METRICS),
            ]
            for stage in stages
        ],
        bars=[las - las_scores[0] for las in las_scores],
        bar_description="The change in LAS from the first stage.",
    )


def build_raw_text_tables(report: RunReport) -> list[Table]:
    """Build the tables of how much raw text passed each filter."""
    columns = {
        "Step": "A filter on the raw text. Each applies to what the one above it kept.",
        "Count": "The number of sentences, or of words, after that step.",
    }
    raw_rows = [
        [_STEP_DESCRIPTIONS.get(step, step), f"{count:,}"] for step, count in report.raw.items()
    ]
    tables = [Table("Sampling", columns, raw_rows)]
    if report.selection:
        selection_rows = [[step, f"{count:,}"] for step, count in report.selection.items()]
        tables.append(Table("Selection for self-training", columns, selection_rows))
    return tables
