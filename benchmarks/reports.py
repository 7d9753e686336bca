"""Tables of timings: recorded with the processor and versions, and written into the manual."""

import platform
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from common import Row, format_table, read_results, save_result, write_page_block

import treestill

PAGE_NAME = "benchmarks.md"

type Part = Callable[[], Sequence[Row]]
"""Measures one table. It returns no rows if the options that it requires are absent."""


def describe_environment(libraries: Sequence[str]) -> dict[str, str]:
    """Return the processor, its int8 instructions, and the versions of Python and `libraries`."""
    fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {name.strip(): value.strip() for name, _, value in fields}
    processor = cpu.get("model name", platform.machine())
    if "cpu family" in cpu:  # Virtual machines often report only the product line as the name.
        processor += f" (family {cpu['cpu family']}, model {cpu['model']})"
    flags = set(cpu.get("flags", "").split())
    return {
        "Processor": processor,
        "AVX2": "yes" if "avx2" in flags else "no",
        "VNNI": "yes" if flags & {"avx_vnni", "avx512_vnni"} else "no",
        "Python": platform.python_version(),
        "treestill": treestill.__version__,
        **{library: version(library) for library in libraries},
    }


def run_parts(benchmark: str, parts: Mapping[str, Part], libraries: Sequence[str]) -> list[str]:
    """Run, record and print each of `parts`. Return the names of those that failed."""
    environment, failed_names = describe_environment(libraries), []
    for name, measure in parts.items():
        start = time.monotonic()
        try:
            rows = measure()
        except Exception:  # The other parts are independent, and take minutes to repeat.
            traceback.print_exc()
            failed_names.append(name)
            continue
        status = f"{time.monotonic() - start:.0f} s" if rows else "skipped: see --help"
        print(f"{name}: {status}", file=sys.stderr)
        if rows:
            save_result(benchmark, name, {"environment": environment, "rows": rows})
            print(format_table(rows), flush=True)
    return failed_names


def format_environments(benchmark: str) -> str:
    """Return a table with a row for each environment in which a recorded part ran."""
    names_by_environment = defaultdict(list)
    for name, result in read_results(benchmark).items():
        names_by_environment[tuple(result["environment"].items())].append(f"`{name}`")
    rows = [dict(environment) for environment in names_by_environment]
    if len(rows) > 1:
        for row, names in zip(rows, names_by_environment.values(), strict=True):
            row["Parts"] = ", ".join(names)
    return format_table(rows) if rows else ""


def write_docs(benchmark: str) -> None:
    """Write all recorded tables of `benchmark` into the manual."""
    for name, result in read_results(benchmark).items():
        write_page_block(PAGE_NAME, f"{benchmark}: {name}", format_table(result["rows"]))
    write_page_block(PAGE_NAME, f"{benchmark}: environment", format_environments(benchmark))
