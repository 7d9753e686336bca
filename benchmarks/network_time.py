"""Parse TEXT into OUTPUT, and print the seconds inside and outside ONNX Runtime as JSON.

Start-up is excluded. This script uses only the documented API, so that it runs on any release.
"""

import argparse
import gc
import json
import time
from pathlib import Path

import onnxruntime

import treestill


def measure_network_time(model: str, text: Path, output: Path) -> dict[str, float]:
    """Return the seconds that parsing spends in `InferenceSession.run`, and all other seconds."""
    run_session = onnxruntime.InferenceSession.run
    durations: list[float] = []

    def run_timed(*arguments: object) -> object:
        start = time.perf_counter()
        result = run_session(*arguments)
        durations.append(time.perf_counter() - start)
        return result

    onnxruntime.InferenceSession.run = run_timed
    parser, parse_files = treestill.load(model), treestill.parse_files
    gc.set_threshold(1_000_000)  # As the command does.
    durations.clear()
    start = time.perf_counter()
    parse_files(parser, text, output, workers=1)
    total_seconds = time.perf_counter() - start
    assert durations, "the model did not call InferenceSession.run"
    return {"network": sum(durations), "other": total_seconds - sum(durations)}


if __name__ == "__main__":
    argument_parser = argparse.ArgumentParser(description=__doc__)
    argument_parser.add_argument("model", metavar="MODEL")
    argument_parser.add_argument("text", type=Path, metavar="TEXT")
    argument_parser.add_argument("output", type=Path, metavar="OUTPUT")
    print(json.dumps(measure_network_time(**vars(argument_parser.parse_args()))))
