"""Worker processes: how many there are, how they start, and how they end."""

import concurrent.futures.process
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
from helpers import COMMAND, format_row

from treestill import workers

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/not/mounted", {"cpu.max": "250000 100000"}, 3),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "50000 100000"}, 1),
        (
            "3:cpuset:/b\n2:cpu,cpuacct:/a\n0::/",
            {"cpu/a/cpu.cfs_quota_us": "500000", "cpu/a/cpu.cfs_period_us": "100000"},
            5,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_the_worker_count_respects_nested_quotas(
    tmp_path, monkeypatch, membership, files, expected
):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(workers, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(workers, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    assert workers.resolve_worker_count(None) == workers.resolve_worker_count(64) == expected


def test_windows_gets_at_most_61_workers(monkeypatch):
    monkeypatch.setattr(workers, "_map_in_processes", lambda _, items, count, method: [count])
    monkeypatch.setattr(sys, "platform", "win32")
    limit = concurrent.futures.process._MAX_WINDOWS_WORKERS
    assert list(workers.map_ordered(abs, range(200), 128)) == [limit]


@linux_only
def test_workers_fork_only_in_a_process_without_other_threads(monkeypatch):
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none=False: None)
    with monkeypatch.context() as patch:
        patch.setattr(threading, "active_count", lambda: 1)
        assert workers.choose_start_method() == "fork"
    finished = threading.Event()
    threading.Thread(target=finished.wait).start()
    try:
        assert workers.choose_start_method() == "spawn"
    finally:
        finished.set()


def test_a_function_that_cannot_be_pickled_runs_in_this_process():
    results = workers.map_ordered(lambda _: os.getpid(), range(3), 2, "spawn")
    assert list(results) == [os.getpid()] * 3


@linux_only
@pytest.mark.skipif(workers.count_available_cores() < 2, reason="needs two cores")
@pytest.mark.parametrize("event", ["dead worker", "interrupt", "closed pipe", "killed parent"])
def test_the_command_ends_with_its_workers(tmp_path, event):
    (path := tmp_path / "a.conllu").write_text((format_row(1, "a") + "\n") * 5000)
    # A shell's background jobs ignore SIGINT, and the command would inherit that.
    restore_signal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*COMMAND, "convert", "--format", "conllu", "--workers", "2", *[path] * 50],
        start_new_session=True,
        preexec_fn=restore_signal,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.readline()
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        assert len(children) == 2
        if event == "dead worker":
            os.kill(int(children[0]), signal.SIGKILL)
        elif event == "interrupt":
            os.killpg(process.pid, signal.SIGINT)
        elif event == "closed pipe":
            process.stdout.close()
        else:
            process.kill()
        # The workers hold the pipe too, so it ends only when they are gone.
        _, errors = process.communicate(timeout=60)
    assert process.returncode
    assert errors.count(b"\n") == (event == "dead worker"), errors
