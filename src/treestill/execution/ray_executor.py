"""Mapping of a parser over a stream with Ray tasks, in order.

The model, the input and the results travel through Ray, so nodes need no shared file system.
"""

import logging
import re
import socket
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from treestill.errors import TreestillError, require_extra
from treestill.runtime.parser import Parser, load

MAX_TASK_RETRIES = 3
"""How often Ray repeats a task whose worker died."""

_PENDING_TASKS_PER_WORKER = 4
_CONNECT_TIMEOUT_SECONDS = 20
_CPU_DEVICES = ("cpu", "auto")


@dataclass(frozen=True)
class _ParserSpec:
    """The data from which a worker loads the parser.

    Attributes:
        files_reference: A Ray object reference to the model's files, by relative path.
    """

    files_reference: object
    abbreviations: frozenset[str]
    device: str


def connect_cluster(address: str, device: str = "cpu", workers: int | None = None) -> int:
    """Connect to the cluster at `address`, and return its number of CPUs or GPUs for `device`.

    The address `local` starts a cluster with `workers` CPUs.
    """
    with require_extra("ray"):
        import ray

    if not ray.is_initialized():
        is_local = address == "local"
        try:
            # Ray would retry an unreachable address for minutes.
            if match := re.fullmatch(r"([\w.-]+):(\d+)", address):
                endpoint = match[1], int(match[2])
                socket.create_connection(endpoint, timeout=_CONNECT_TIMEOUT_SECONDS).close()
            ray.init(
                address,
                num_cpus=workers if is_local else None,
                include_dashboard=False if is_local else None,
                log_to_driver=False,
                logging_level=logging.ERROR,
            )
        except (OSError, OverflowError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise TreestillError(f"cannot connect to the Ray cluster {address}: {cause}") from None
    resources = ray.cluster_resources()
    if device not in _CPU_DEVICES and not resources.get("GPU"):
        raise TreestillError(f"`device={device!r}`: the cluster has no GPU", "device")
    return max(int(resources.get("CPU" if device in _CPU_DEVICES else "GPU", 0)), 1)


def map_on_cluster[Item, Result](
    function: Callable[[Parser, Item], Result],
    parser: Parser,
    items: Iterable[Item],
    workers: int,
    device: str = "cpu",
) -> Generator[Result]:
    """Yield `function(parser, item)` for each item, in order. Call `connect_cluster` first.

    Each worker loads the model once. If a worker dies, Ray gives its item to another, up to
    `MAX_TASK_RETRIES` times.

    Raises:
        TreestillError: `function` raised it, or the cluster failed.
    """
    import ray

    uses_gpu = device not in _CPU_DEVICES
    spec = _ParserSpec(
        files_reference=ray.put(_read_model_files(parser)),
        abbreviations=frozenset(parser.tokenizer.abbreviations),
        device="cuda" if uses_gpu else "cpu",  # Ray shows a task only the GPU assigned to it.
    )
    # With a GPU, `max_calls` defaults to 1, which restarts the worker after every task.
    task = ray.remote(
        num_cpus=1, num_gpus=int(uses_gpu), max_calls=0, max_retries=MAX_TASK_RETRIES
    )(_run_task)
    pending: deque[object] = deque()

    def get_next_result() -> Result:
        result: Result | TreestillError = ray.get(pending.popleft())
        if isinstance(result, TreestillError):
            raise result
        return result

    try:
        for item in items:
            pending.append(task.remote(function, spec, item))
            if len(pending) >= workers * _PENDING_TASKS_PER_WORKER:
                yield get_next_result()
        while pending:
            yield get_next_result()
    except ray.exceptions.WorkerCrashedError:
        raise TreestillError(
            f"the cluster failed: {MAX_TASK_RETRIES + 1} workers died on the same block of input"
        ) from None
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise TreestillError(f"the cluster failed: {cause}") from None
    finally:
        for reference in pending:
            with suppress(ray.exceptions.RayError):
                ray.cancel(reference)


def _read_model_files(parser: Parser) -> dict[str, bytes]:
    directory = parser.model.directory
    if directory is None:
        raise TreestillError("the model is not saved; Ray requires a model directory")
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def _run_task[Item, Result](
    function: Callable[[Parser, Item], Result], spec: _ParserSpec, item: Item
) -> Result | TreestillError:
    try:
        return function(_load_parser(spec), item)
    except TreestillError as error:  # Ray would add a traceback to the message.
        return error


@lru_cache(maxsize=1)
def _load_parser(spec: _ParserSpec) -> Parser:
    import ray

    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        for name, content in ray.get(spec.files_reference).items():
            path = Path(directory, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        parser = load(directory, spec.abbreviations, spec.device)
    parser.configure_runtime(1)
    return parser
