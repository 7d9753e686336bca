"""Running the work of requests off the event loop, so that short ones never wait for long ones."""

import asyncio
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from starlette.requests import ClientDisconnect

MAX_SHORT_CHARACTERS = 2_000
"""The largest input that is batched with other requests. It also bounds the sentence length."""
STEP_CHARACTERS = 16_000
"""The input of one step of a long request, or of one batch of short requests."""
JSON_HEADERS = {"Content-Type": "application/json"}

_DISCONNECT_POLL_SECONDS = 0.2

DisconnectCheck = Callable[[], Awaitable[bool]]


class Output(NamedTuple):
    """A response body or a part of one, and the summed length of the word forms in it."""

    body: bytes
    form_length: int = 0


class Task[Item](ABC):
    """What to do with the input of a request. Short requests with equal tasks share a batch."""

    @abstractmethod
    def iter_parts(self, item: Item) -> Iterator[Output]:
        """Yield the response to `item` in parts, with bounded time and memory for each."""

    def run_batch(self, items: Sequence[Item]) -> list[Output]:
        """Return the whole response to each of `items`."""
        return [Output(b"".join(part.body for part in self.iter_parts(item))) for item in items]


@dataclass
class Job[Item]:
    """A validated request.

    Attributes:
        size: The length of `item` in characters of running text, as an estimate of its cost.
        headers: The headers of a successful response.
    """

    task: Task[Item]
    item: Item
    size: int
    headers: Mapping[str, str]


type AnyJob = Job[Any]


@dataclass
class CompressedOutput:
    """The response to a long request, which can be a hundred times as large as its input.

    It is complete before the first byte is sent, so that any error has an error status.
    """

    byte_count: int = 0
    form_length: int = 0
    _frames: deque[bytes] = field(default_factory=deque)

    def append_next(self, parts: Iterator[Output]) -> bool:
        """Compute and store the next of `parts`. Return False if there is none."""
        if (part := next(parts, None)) is None:
            return False
        self.byte_count += len(part.body)
        self.form_length += part.form_length
        self._frames.append(zstd.compress(part.body, level=1))
        return True

    async def drain(self) -> AsyncIterator[bytes]:
        """Yield the body, releasing each part."""
        while self._frames:
            yield zstd.decompress(self._frames.popleft())
            await asyncio.sleep(0)  # sending to a fast client never suspends


class Scheduler:
    """One thread runs batches of short jobs; another runs long jobs, a step of each in turn."""

    def __init__(self) -> None:
        self._short_thread = ThreadPoolExecutor(1, "short-requests")
        self._long_thread = ThreadPoolExecutor(1, "long-requests")
        self._queue: deque[tuple[AnyJob, asyncio.Future[Output | Exception]]] = deque()
        self._batch_loop: asyncio.Task[None] | None = None

    async def run_short(self, job: AnyJob, is_disconnected: DisconnectCheck) -> Output:
        """Run `job` in a batch with the jobs that wait at the same time.

        Raises:
            ClientDisconnect: If the client left first. The job is then not started.
        """
        future: asyncio.Future[Output | Exception] = asyncio.get_running_loop().create_future()
        self._queue.append((job, future))
        if self._batch_loop is None or self._batch_loop.done():
            self._batch_loop = asyncio.create_task(self._run_batches())
        while not (await asyncio.wait([future], timeout=_DISCONNECT_POLL_SECONDS))[0]:
            if await is_disconnected():
                future.cancel()
                raise ClientDisconnect
        if isinstance(result := future.result(), Exception):
            raise result
        return result

    async def run_long(self, job: AnyJob, is_disconnected: DisconnectCheck) -> CompressedOutput:
        """Run `job` step by step.

        Raises:
            ClientDisconnect: If the client left. No further step is then started.
        """
        output, parts = CompressedOutput(), job.task.iter_parts(job.item)
        while not await is_disconnected():
            if not await self.run_step(lambda: output.append_next(parts)):
                return output
        raise ClientDisconnect

    async def run_step[Result](self, step: Callable[[], Result]) -> Result:
        """Run `step` on the thread for long jobs."""
        return await asyncio.get_running_loop().run_in_executor(self._long_thread, step)

    async def _run_batches(self) -> None:
        loop = asyncio.get_running_loop()
        while self._queue:
            jobs, futures, size = [], [], 0
            while self._queue and size < STEP_CHARACTERS:
                job, future = self._queue.popleft()
                if not future.cancelled():
                    jobs.append(job)
                    futures.append(future)
                    size += job.size
            results = await loop.run_in_executor(self._short_thread, _run_jobs, jobs)
            for future, result in zip(futures, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)


def _run_jobs(jobs: Sequence[AnyJob]) -> list[Output | Exception]:
    """Return the output or the error of each job, running those with equal tasks together."""
    indices_by_task = defaultdict(list)
    for index, job in enumerate(jobs):
        indices_by_task[job.task].append(index)
    results: dict[int, Output | Exception] = {}
    for task, indices in indices_by_task.items():
        items = [jobs[index].item for index in indices]
        results.update(zip(indices, _run_isolated(task, items), strict=True))
    return [results[index] for index in range(len(jobs))]


def _run_isolated[Item](task: Task[Item], items: Sequence[Item]) -> Sequence[Output | Exception]:
    """Run a batch. If it fails, run each item alone, so that only the faulty ones fail."""
    try:
        return task.run_batch(items)
    except Exception as error:
        if len(items) == 1:
            return [error]
    return [_run_isolated(task, [item])[0] for item in items]
