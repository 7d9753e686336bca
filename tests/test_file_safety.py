"""Inputs are never overwritten, and failed or interrupted writes leave nothing behind."""

import errno
import io
import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pytest
from helpers import COMMAND, format_row, invoke_cli, run_cli, run_failing_cli

from treestill import TreestillError
from treestill.io.atomic_writes import write_atomically, write_text
from treestill.io.streams import read_lines, split_lines
from treestill.io.temporary_files import (
    create_temporary_directory,
    is_temporary,
    remove_stale_files,
)
from treestill.io.validation import check_paths
from treestill.telemetry import OPT_OUT_VARIABLES, disable_telemetry

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals and /dev/full")

GOLD = format_row(1, "hem", 0, "root", "X") + "\n"


@pytest.fixture
def gold(tmp_path):
    (tmp_path / "gold.conllu").write_text(GOLD)
    return tmp_path / "gold.conllu"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_no_command_overwrites_its_input(gold):
    os.link(gold, hard_link := gold.with_name("hard.conllu"))
    (symbolic_link := gold.with_name("symbolic.conllu")).symlink_to(gold)
    for arguments in (
        ["parse", "-m", "sv", gold, "-o", hard_link],
        ["parse", "-m", "sv", gold, hard_link, "--keep", "all", "-o", gold],
        ["parse", "-m", "sv", gold, "--keep", "all", "--format", "csv", "-o", gold],
        ["parse", "-m", "sv", "--abbreviations", gold, "-o", gold],
        ["convert", gold, "-o", symbolic_link],
        ["show", gold, "-o", gold],
        ["compare", gold, gold, gold, "--html", gold],
    ):
        assert "won't overwrite the input" in run_failing_cli(*arguments)
        assert gold.read_text() == GOLD
    run_cli("parse", os.devnull, "-m", "sv", "-o", os.devnull)  # A device has no content to lose.


def test_keep_all_fills_a_single_file_in_place(gold):
    run_cli("parse", gold, "-m", "sv", "--keep", "all", "-o", gold)
    assert "\them\them\tX\t" in gold.read_text()


def test_redirected_streams_and_file_objects_are_recognized(gold, monkeypatch):
    with gold.open() as reader, gold.open("a") as writer:
        monkeypatch.setattr(sys, "stdin", reader)
        monkeypatch.setattr(sys, "stdout", writer)
        for source, output in (("-", gold), (gold, "-"), (reader, gold), (gold, writer)):
            with pytest.raises(TreestillError, match="won't overwrite the input"):
                check_paths([source], [output])


def test_all_paths_are_checked_before_any_output(gold, tmp_path):
    result = invoke_cli("parse", gold, tmp_path / "missing.txt", "-m", "sv")
    assert (result.returncode, result.stdout) == (1, "")
    assert "missing.txt: No such file" in result.stderr
    for arguments, message in (
        ({"outputs": [tmp_path / "no/out"]}, "parent directory does not exist"),
        ({"outputs": [tmp_path]}, "is a directory"),
        ({"outputs": [tmp_path / "out", f"{tmp_path}/./out"]}, "two outputs"),
        ({"output_directories": [gold / "run"]}, "gold.conllu is a file"),
        ({"inputs": ["-", "-"]}, "given twice"),
    ):
        with pytest.raises(TreestillError, match=message):
            check_paths(**arguments)


def test_read_only_outputs_are_rejected():
    with tempfile.TemporaryDirectory() as name:  # Other users cannot enter `tmp_path`.
        directory, user_ids = Path(name), os.getresuid()
        (directory / "old").touch(0o444)
        directory.chmod(0o555)
        try:
            if os.geteuid() == 0:  # Permissions do not apply to root.
                os.setresuid(65534, 65534, 0)
            with pytest.raises(TreestillError, match="old: the output file is read-only"):
                check_paths(outputs=[directory / "old"])
            with pytest.raises(TreestillError, match=r"new: cannot write .*Permission denied"):
                check_paths(outputs=[directory / "new"])
        finally:
            os.setresuid(*user_ids)


@pytest.mark.parametrize("format", ["conllu", "csv", "parquet"])
def test_a_full_device_is_reported_with_the_output(gold, format):
    message = run_failing_cli("convert", gold, "--format", format, "-o", "/dev/full")
    assert message == "treestill: /dev/full: cannot write: No space left on device\n"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('"$@" >/dev/full', "<stdout>: cannot write: No space left on device"),
        ('"$@" >&-', "<stdout>: the stream is closed"),
        ('"$@" <&-', "<stdin>: the stream is closed"),
        ('ulimit -f 0; "$@" -o out.conllu', "out.conllu: cannot write: File too large"),
        ('"$@" missing 2>&-', ""),
    ],
)
def test_unusable_streams_give_one_line(tmp_path, script, message):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    result = subprocess.run(
        ["sh", "-c", script, "sh", *COMMAND, "convert"],
        input=GOLD,
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=environment | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == (message and f"treestill: {message}\n")
    assert not list(tmp_path.iterdir())


def test_an_output_that_is_a_mount_point_is_written_in_place(gold, monkeypatch):
    def fail_to_replace(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(Path, "replace", fail_to_replace)
    write_text(gold, "new")
    assert [path.read_text() for path in gold.parent.iterdir()] == ["new"]


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGKILL])
def test_temporary_files_do_not_outlive_their_process(tmp_path, signal_number):
    command = [*COMMAND, "convert", "-o", tmp_path / "out.conllu", "--workers", "1"]
    # Under nohup, the command would inherit an ignored SIGHUP.
    restore_signal = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=restore_signal) as process:
        process.stdin.write(GOLD.encode() * 60_000)
        process.stdin.flush()
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.iterdir()))
        remove_stale_files(tmp_path)
        (temporary_path,) = tmp_path.iterdir()
        process.send_signal(signal_number)
        process.wait()
    assert temporary_path.exists() == (signal_number == signal.SIGKILL)
    write_text(tmp_path / "other", "")
    assert list(tmp_path.iterdir()) == [tmp_path / "other"]


def test_only_stale_temporary_directories_are_removed(tmp_path):
    with create_temporary_directory(tmp_path / "model") as directory:
        (directory / "weights").touch()
        entries = list(tmp_path.iterdir())
        remove_stale_files(tmp_path)
        assert all(path.exists() and is_temporary(path) for path in entries)
    for path in entries:  # What a killed process leaves.
        path.mkdir() if path == directory else path.touch()
    (tmp_path / ".notes").touch()
    remove_stale_files(tmp_path)
    assert list(tmp_path.iterdir()) == [tmp_path / ".notes"]


def test_a_text_stream_gets_characters_that_span_writes():
    output = io.StringIO()
    with write_atomically(output) as stream:
        stream.writelines(bytes([byte]) for byte in "åäö".encode())
    assert output.getvalue() == "åäö"


def test_an_endless_line_is_rejected():
    with pytest.raises(TreestillError, match="a:1: the line exceeds the limit of 10,000,000"):
        list(split_lines(iter(lambda: "x " * 30_000, None), "a"))
    with pytest.raises(TreestillError, match=":3: the line exceeds"):
        list(read_lines(io.StringIO("abc\r\n\rabcd\n"), max_length=3))


def test_loading_a_model_leaves_no_telemetry(tmp_path):
    unset = {*OPT_OUT_VARIABLES, "XDG_CACHE_HOME", "CI"}
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    # The script stops before the import if that would start ONNX Runtime's uploader.
    script = """
import os, sys
def check_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
        print("checked")
sys.addaudithook(check_import)
import treestill
treestill.load("sv")("Hej.")
"""
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, env=environment | {"HOME": str(tmp_path)})
    assert output == b"checked\n"
    assert not list(tmp_path.iterdir())


def test_telemetry_variables_of_the_user_are_kept(monkeypatch):
    environment = {"ORT_DISABLE_TELEMETRY": "0"}
    monkeypatch.setattr(os, "environ", environment)
    disable_telemetry()
    assert environment == {
        "ORT_DISABLE_TELEMETRY": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
