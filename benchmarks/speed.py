"""Measure the speed and memory figures of the manual, and print them as Markdown tables.

DATA holds raw/LANGUAGE.txt.xz, with a sentence a line, and treebanks/de_gsd. Run it on an idle
Linux machine with two cores and spaCy's de_core_news_sm. Each part replaces its own entry in
results/speed.json, and leaves the others.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from interface_speed import SPACY_MODEL
from reports import format_environments, run_parts, write_docs
from speed_parts import NamedModel, SpeedBenchmark
from timing import configure_child_environment

BENCHMARK = "speed"
LIBRARIES = ("numpy", "onnxruntime", "spacy", SPACY_MODEL, "udapi", "udtools")
PARTS = {
    "files": SpeedBenchmark.measure_files,
    "models": SpeedBenchmark.measure_models,
    "interfaces": SpeedBenchmark.measure_interfaces,
    "unfamiliar": SpeedBenchmark.measure_unfamiliar_text,
    "network": SpeedBenchmark.measure_network_time,
    "workers": SpeedBenchmark.measure_workers,
    "start-up": SpeedBenchmark.measure_first_parse,
    "documents": SpeedBenchmark.measure_documents,
    "evaluation": SpeedBenchmark.measure_evaluation,
    "search": SpeedBenchmark.measure_search,
    "server": SpeedBenchmark.measure_server,
    "memory": SpeedBenchmark.measure_memory,
}


def parse_arguments() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "--only",
        nargs="*",
        choices=PARTS,
        default=list(PARTS),
        help="the parts to run; none, to only write the recorded results",
    )
    parser.add_argument(
        "--model",
        nargs=3,
        action="append",
        default=[],
        metavar=("LABEL", "LANGUAGE", "MODEL"),
        help="for the part `models`: a model that is not installed; repeatable",
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="DIRECTORY",
        help="for the part `network`: another checkout of treestill",
    )
    parser.add_argument("--repeats", type=int, default=2, help="of `files` and `evaluation`")
    parser.add_argument("--scale", type=float, default=1, help="a factor for the input sizes")
    parser.add_argument("--write-docs", action="store_true", help="update docs/benchmarks.md")
    return parser.parse_args()


def main() -> None:
    """Run the selected parts."""
    arguments = parse_arguments()
    configure_child_environment()
    with TemporaryDirectory() as directory:
        benchmark = SpeedBenchmark(
            data=arguments.data,
            directory=Path(directory),
            scale=arguments.scale,
            repeats=arguments.repeats,
            models=[NamedModel(*fields) for fields in arguments.model],
            baseline=arguments.baseline,
        )
        parts = {name: partial(PARTS[name], benchmark) for name in arguments.only}
        failed_names = run_parts(BENCHMARK, parts, LIBRARIES)
    print(format_environments(BENCHMARK))
    if arguments.write_docs:
        write_docs(BENCHMARK)
    if failed_names:
        sys.exit(f"these parts failed: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
