"""The schema of `report.json`, which records the stages of a run."""

from dataclasses import asdict, dataclass, field
from typing import Self

from treestill.io.directories import JsonObject
from treestill.model_format.manifest import MetricScores

REPORT_FILE = "report.json"


@dataclass(frozen=True)
class StageReport:
    """The scores and training cost of one model of a run.

    Attributes:
        name: The name of the model's directory.
        dev: The scores on the dev set, with gold tokens.
        test: The scores on the test set; empty without one.
        words: The number of words in one epoch.
        seconds: The training time.
        curve: The number of words seen and the dev score, at each evaluation.
        agreement: In a run without a dev set, the scores against the teacher's parses of
            held-out text. `dev` is then empty.
    """

    name: str
    dev: MetricScores
    test: MetricScores
    words: int
    seconds: float
    curve: list[tuple[int, float]]
    agreement: MetricScores = field(default_factory=dict)


@dataclass
class RunReport:
    """The content of `report.json`.

    Attributes:
        recipe: "distill" or "selftrain".
        stages: The finished stages, in order.
        raw: The number of raw sentences that passed each filter, and the sampled `words`.
        best: The name of the stage that is published as `RUN/model`.
        best_intermediate: The name of the stage that is published as `RUN/intermediate-model`.
        helpers: The auxiliary models, which only label text.
        selection: For self-training, the number of sentences that passed each filter.
        teacher: The scores on the card of a teacher that was trained elsewhere.
    """

    recipe: str
    stages: list[StageReport] = field(default_factory=list)
    raw: dict[str, int] = field(default_factory=dict)
    best: str | None = None
    best_intermediate: str | None = None
    helpers: list[StageReport] = field(default_factory=list)
    selection: dict[str, int] = field(default_factory=dict)
    teacher: dict[str, MetricScores] | None = None

    @classmethod
    def from_json(cls, data: JsonObject) -> Self:
        """Build a report from the parsed file of any run format."""
        model_reports: JsonObject = {
            key: [StageReport(**stage) for stage in data.get(key, [])]
            for key in ("stages", "helpers")
        }
        return cls(**data | model_reports)

    def to_json(self) -> JsonObject:
        """Return the content of the file, which omits empty fields."""
        content = {key: value for key, value in asdict(self).items() if value}
        for stage in [*content.get("stages", ()), *content.get("helpers", ())]:
            if not stage["agreement"]:
                del stage["agreement"]
        return content
