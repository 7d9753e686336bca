"""Draw the manual's plots from the recorded results, and the README's tree.

Run speed.py and accuracy.py first.
"""

import matplotlib.pyplot as plt
from common import DOCS_DIRECTORY, read_results
from matplotlib.axes import Axes
from open_questions import MAIN_RUN_WORDS
from speed_parts import RATE

import treestill
from treestill.reporting.trees import render_svg

SPACY_LAS = 76.45
"""The published score of spaCy's small Swedish model, by spaCy's scorer."""
PUBLISHED_LAS = {"UDPipe 1": 78.6, "Stanza": 87.85, "UDPipe 2": 90.52}
PRIMARY_COLOR, PEER_COLOR = "#175cd3", "#667085"


def create_axes(height: float, **properties: object) -> Axes:
    """Return the axes of a new figure that is `height` inches high."""
    axes = plt.subplots(figsize=(7, height), layout="constrained")[1]
    axes.set(**properties)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def save_figure(name: str) -> None:
    """Save the current figure in the manual, without metadata that differs between runs."""
    plt.savefig(DOCS_DIRECTORY / f"{name}.svg", metadata={"Date": None, "Creator": None})


def plot_speed_and_accuracy() -> None:
    """Plot the Swedish models and their peers."""
    spacy_row, *rows = read_results("speed")["files"]["rows"]
    accuracy = read_results("accuracy")
    points = {"spaCy, small": (spacy_row[RATE], SPACY_LAS, PEER_COLOR)}
    for row in rows:
        model = row["Model"].strip("`")
        if scores := accuracy.get(f"{model} sv_talbanken test"):
            points[f"treestill {model}"] = row[RATE], scores["raw text"]["LAS"], PRIMARY_COLOR
    axes = create_axes(
        3.4,
        xlabel="Words per second on one core (spaCy timed on German)",
        ylabel="Swedish LAS from raw text",
        xlim=(0, 1.12 * max(rate for rate, _, _ in points.values())),
        ylim=(75, 93),
    )
    for name, (rate, score, color) in points.items():
        axes.plot(rate, score, "o", color=color)
        axes.annotate(name, (rate, score), (0, 6), textcoords="offset points", ha="center")
    for name, score in PUBLISHED_LAS.items():
        axes.axhline(score, color=PEER_COLOR, linestyle=":")
        axes.text(1000, score + 0.2, f"{name} (published, not timed)", color=PEER_COLOR)
    save_figure("speed-and-accuracy")


def plot_generations() -> None:
    """Plot dev LAS by generation."""
    stages = read_results("open_questions")["generations"]
    axes = create_axes(2.6, xlabel="Generation", ylabel="Swedish dev LAS")
    generations = range(1, len(stages) // 2 + 1)
    for kind in ("distilled", "fine-tuned"):
        scores = [stages["baseline"], *(stages[f"{kind}-{number}"] for number in generations)]
        axes.plot([0, *generations], scores, "o-", label=kind)
    axes.set_xticks([0, *generations])
    axes.legend(frameon=False)
    save_figure("generations")


def plot_raw_words() -> None:
    """Plot dev LAS by the amount of raw text."""
    results = read_results("open_questions")
    scores = {MAIN_RUN_WORDS: results["generations"]["distilled-1"]}
    for name, result in results.items():
        if name.endswith(" words"):
            scores[int(name.removesuffix(" words"))] = result["dev LAS"]
    amounts = sorted(scores)
    axes = create_axes(2.6, xlabel="Million raw words", ylabel="Swedish dev LAS", xscale="log")
    axes.plot(amounts, [scores[n] for n in amounts], "o-", color=PRIMARY_COLOR, label="distilled")
    baseline_score = results["generations"]["baseline"]
    axes.axhline(baseline_score, color=PEER_COLOR, linestyle=":", label="baseline")
    axes.minorticks_off()
    axes.set_xticks(amounts, [f"{amount / 1e6:g}" for amount in amounts])
    axes.legend(frameon=False)
    save_figure("raw-words")


if __name__ == "__main__":
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "treestill"})
    plot_speed_and_accuracy()
    plot_generations()
    plot_raw_words()
    (sentence,) = treestill.load("sv")("Barnen läser gärna gamla böcker om havet.")
    (DOCS_DIRECTORY / "tree.svg").write_text(render_svg(sentence) + "\n", "utf-8")
