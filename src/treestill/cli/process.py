"""Process-wide settings of the command: signals, standard streams and garbage collection."""

import gc
import os
import signal
import sys
from contextlib import suppress
from types import FrameType

_STREAMING_COMMANDS = ("parse", "convert", "search", "evaluate", "compare")


def configure_process(command_name: str) -> None:
    """Prepare this process to run the command `command_name`."""
    # NumPy's BLAS would start a thread for each core, and no command has work for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _reserve_standard_descriptors()
    signal.signal(signal.SIGTERM, _exit_on_signal)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, _exit_on_signal)
    # Commands allocate many lists and few cycles, so most collections would free nothing.
    if command_name != "serve":
        gc.set_threshold(1_000_000 if command_name in _STREAMING_COMMANDS else 50_000)


def finalize_process(command_name: str) -> None:
    """Prepare this process to exit quickly and without further messages."""
    for stream in (sys.stdout, sys.stderr):
        try:
            if stream is not None:
                stream.flush()
        except OSError:  # The interpreter would flush again, and report the error a second time.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    if command_name in _STREAMING_COMMANDS:
        gc.freeze()  # The final collection would traverse every cache.


def defer_deallocation(value: object) -> None:
    """Leave `value` to the garbage collector, by referring to it from an unreachable cycle.

    After `finalize_process` no collection frees it, which saves the time to free a model's tables.
    """
    cycle = [value]
    cycle.append(cycle)


def expand_wildcards(arguments: list[str]) -> list[str]:
    """Expand `*` and `?` on Windows, whose shells leave that to the program."""
    if sys.platform != "win32":
        return arguments
    from glob import glob

    expanded = []
    for argument in arguments:
        is_pattern = not argument.startswith("-") and ("*" in argument or "?" in argument)
        # Brackets are ordinary characters in Windows patterns.
        matches = glob(argument.replace("[", "[[]"), recursive=True) if is_pattern else []
        expanded += sorted(matches) or [argument]
    return expanded


def _exit_on_signal(number: int, _frame: FrameType | None) -> None:
    """Raise `SystemExit`, which removes temporary files and stops workers."""
    if sys.platform != "win32":
        # When a terminal closes, the shell and the kernel each send one.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    sys.exit(128 + number)


def _reserve_standard_descriptors() -> None:
    """Open the null device on closed standard descriptors, so that no output file gets one."""
    with suppress(OSError):
        while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
            os.set_inheritable(descriptor, True)
        os.close(descriptor)
    if sys.stderr is None:  # `print(file=None)` would write messages to standard output.
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (open until exit)
