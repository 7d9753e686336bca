"""Measure `read_conllu`, `evaluate` and `compare` beside Udapi's reader and the official scorer.

The systems are MODEL's parses of GOLD from raw text and on gold tokens. Each measurement runs in a
fresh process, with Python's default garbage collection, and excludes imports.
"""

import argparse
import json
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import udapi
from udapi.block.read.conllu import Conllu
from udtools import udeval

from treestill import compare, evaluate, load, read_conllu, write_conllu
from treestill.recipes.model_evaluation import build_raw_text

type MetricCounts = dict[str, tuple[int, int, int]]


def read_with_treestill(path: Path) -> int:
    """Load all sentences, and return the number of words."""
    return sum(map(len, list(read_conllu(path))))


def read_with_udapi(path: Path) -> int:
    """Load all trees, and return the number of words."""
    document = udapi.Document()
    Conllu(files=[str(path)]).apply_on_document(document)
    return sum(len(tree.descendants) for tree in document.trees)


def score_with_treestill(gold: Path, system: Path) -> MetricCounts:
    """Return the correct, gold and system count of each metric."""
    return dict(evaluate(gold, system))


def score_with_official_scorer(gold: Path, system: Path) -> MetricCounts:
    """Return the correct, gold and system count of each metric."""
    scores = udeval.evaluate(*map(udeval.load_conllu_file, (str(gold), str(system))))
    return {name: (s.correct, s.gold_total, s.system_total) for name, s in scores.items()}


def compare_with_treestill(gold: Path, a: Path, b: Path) -> float:
    """Compare two systems at the default 10,000 trials, and return the p-value."""
    return compare(gold, a, b).p_value


def time_call[T](function: Callable[..., T], *paths: Path) -> tuple[float, T]:
    """Return the CPU seconds and the result of `function(*paths)`."""
    start = time.process_time()
    result = function(*paths)
    return time.process_time() - start, result


def time_in_new_process[T](
    function: Callable[..., T], *paths: Path, repeats: int
) -> tuple[float, T]:
    """Return the fastest of `repeats` results of `time_call`, each from a new process."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = [pool.submit(time_call, function, *paths).result() for _ in range(repeats)]
    return min(runs, key=lambda run: run[0])


def measure_evaluation_speed(gold: Path, model: str, repeats: int = 3) -> dict[str, float]:
    """Return the speeds, in gold words per CPU second, and the ratios to the other tools."""
    with TemporaryDirectory() as directory:
        from_raw_text, on_gold_tokens = Path(directory, "a.conllu"), Path(directory, "b.conllu")
        parser = load(model)
        write_conllu(parser(build_raw_text(read_conllu(gold))).sentences, from_raw_text)
        write_conllu(parser(gold.read_text("utf-8"), input="conllu").sentences, on_gold_tokens)
        calls = {
            "read_conllu": (read_with_treestill, gold),
            "Udapi reader": (read_with_udapi, gold),
            "evaluate": (score_with_treestill, gold, from_raw_text),
            "official scorer": (score_with_official_scorer, gold, from_raw_text),
            "compare": (compare_with_treestill, gold, from_raw_text, on_gold_tokens),
        }
        seconds, results = {}, {}
        for name, call in calls.items():
            seconds[name], results[name] = time_in_new_process(*call, repeats=repeats)
    word_count = results["read_conllu"]
    assert word_count == results["Udapi reader"]
    assert results["evaluate"].items() <= results["official scorer"].items()
    return {
        "words": word_count,
        **{name: round(word_count / seconds[name]) for name in calls},
        "read_conllu / Udapi reader": round(seconds["Udapi reader"] / seconds["read_conllu"], 2),
        "evaluate / official scorer": round(seconds["official scorer"] / seconds["evaluate"], 2),
    }


def main() -> None:
    """Print the measurements as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gold", type=Path, metavar="GOLD", help="a CoNLL-U file")
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(json.dumps(measure_evaluation_speed(args.gold, args.model, args.repeats), indent=1))


if __name__ == "__main__":
    main()
