"""Time `treestill search --count` on one core against a Udapi script with the same counts.

The corpus is TREEBANK, a CoNLL-U file, repeated until it has at least WORDS words. Times include
start-up. Peak memory is also measured on a tenth of the corpus.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

REQUEST = "pattern { V [upos=VERB]; O [upos=NOUN]; V -[obj]-> O }"


class Measurement(NamedTuple):
    """The cost of one command, and the counts that it printed."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: int
    counts: dict[tuple[str, str], int]


def write_corpus(treebank: Path, word_count: int, output: Path) -> int:
    """Repeat the sentences of `treebank` up to `word_count` words. Return the exact count."""
    written_count = 0
    with output.open("wb") as stream:
        while written_count < word_count:
            with treebank.open("rb") as lines:
                for line in lines:
                    stream.write(line)
                    written_count += bool(re.match(rb"[0-9]+\t", line))
                    if written_count >= word_count and line.isspace():
                        break
    return written_count


def measure_command(*arguments: object) -> Measurement:
    """Run Python with `arguments`, which must print counts as JSON Lines."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    assert status == 0, command
    rows = map(json.loads, output.splitlines())
    counts = {(row["V.lemma"] or "_", row["O.lemma"] or "_"): row["count"] for row in rows}
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024, counts)


def measure_search(corpus: Path) -> Measurement:
    """Count the verb-object pairs of `corpus` with treestill."""
    options = "--count", "V.lemma,O.lemma", "--format", "jsonl", "--workers", 1
    return measure_command("-m", "treestill", "search", REQUEST, corpus, *options)


def compare_with_udapi(treebank: Path, word_count: int = 10_000_000) -> dict[str, float]:
    """Return the speed and memory of both programs, after checking that their counts agree."""
    with TemporaryDirectory() as directory:
        corpus = Path(directory, "corpus.conllu")
        write_corpus(treebank, word_count // 10, corpus)
        small_search = measure_search(corpus)
        word_count = write_corpus(treebank, word_count, corpus)
        search = measure_search(corpus)
        udapi = measure_command(Path(__file__).with_name("search_udapi.py"), corpus)
    assert search.counts == udapi.counts
    return {
        "words": word_count,
        "matches": sum(search.counts.values()),
        "treestill words per second": round(word_count / search.seconds),
        "udapi words per second": round(word_count / udapi.seconds),
        "speedup": round(udapi.seconds / search.seconds, 2),
        "speedup in CPU time": round(udapi.cpu_seconds / search.cpu_seconds, 2),
        "treestill peak MB": search.peak_megabytes,
        "treestill peak MB on a tenth": small_search.peak_megabytes,
        "udapi peak MB": udapi.peak_megabytes,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("words", type=int, nargs="?", default=10_000_000)
    arguments = parser.parse_args()
    result = compare_with_udapi(arguments.treebank, arguments.words)

    # Imported last, because a child's peak memory includes that of its parent before `exec`.
    from common import record

    record("search_speed", arguments.treebank.parent.name, result)
