"""Measure a server of our own on loopback: short requests, and the costliest that it accepts.

Needs Linux, whose /proc gives the server's memory and CPU time.
"""

import argparse
import asyncio
import json
import os
import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import count, cycle, islice
from pathlib import Path
from urllib.parse import quote_plus

import numpy as np
from common import record, serving

import treestill
from treestill.corpus.sentence import MAX_WORDS
from treestill.server.app import MAX_REQUEST_BYTES
from treestill.server.input_formats import MAX_LINE_CHARACTERS
from treestill.server.json_api import MAX_TEXT_CHARACTERS

CLIENT_COUNT = 32
FORM = "application/x-www-form-urlencoded"
ALL_STEPS = "tokenizer&tagger&parser"
# The best heads of such a sentence form cycles, so the tree decoder needs a second matrix.
DIVERSE_LINE = " ".join(random.Random(0).choices("a , in . er zu ( 1".split(), k=MAX_WORDS)) + "\n"


def format_request(path: str, content_type: str, body: str) -> bytes:
    """Return an HTTP POST request."""
    data = body.encode()
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {content_type}\r\n"
        f"Content-Length: {len(data)}\r\n\r\n"
    )
    return head.encode() + data


def format_sentence_request(sentence: str) -> bytes:
    """Return the request that parses one sentence."""
    return format_request("/process", FORM, f"{ALL_STEPS}&data={quote_plus(sentence)}")


def fill_form(parameters: str, unit: str) -> bytes:
    """Return the largest request to /process whose `data` repeats `unit`."""
    prefix = f"{parameters}&data="
    repetitions = (MAX_REQUEST_BYTES - len(prefix)) // len(unit.encode())
    return format_request("/process", FORM, prefix + unit * repetitions)


def fill_json(text: object, **options: object) -> bytes:
    """Return the largest request to /parse whose `texts` repeat `text`."""
    size = len(json.dumps(text, separators=(",", ":"))) + 1
    content = {"texts": [text] * ((MAX_REQUEST_BYTES - 100) // size), **options}
    return format_request("/parse", "application/json", json.dumps(content, separators=(",", ":")))


def build_new_words() -> str:
    """Return text in which no word repeats, so that every cache fills."""
    return " ".join(f"x{number:x}" for number in islice(count(1 << 16), MAX_REQUEST_BYTES // 8))


COSTLY_REQUESTS: dict[str, Callable[[], bytes]] = {
    "one-letter lines": lambda: fill_form("tokenizer=presegmented;ranges&tagger&parser", "a\n"),
    "one-letter words": lambda: fill_form("input=horizontal&tagger&parser&output=matxin", "a\n"),
    "longest sentences": lambda: fill_form(
        "input=horizontal&tagger&parser", "a " * MAX_WORDS + "\n"
    ),
    "longest varied sentences": lambda: fill_form("input=horizontal&tagger&parser", DIVERSE_LINE),
    "longest line": lambda: fill_form(
        "tokenizer=presegmented&tagger&parser", "a,(" * (MAX_LINE_CHARACTERS // 3) + "\n"
    ),
    "punctuation without spaces": lambda: fill_form(ALL_STEPS, "a,("),
    "one word": lambda: fill_form(ALL_STEPS, "a"),
    "one grapheme": lambda: fill_form(ALL_STEPS, "\u0316"),
    "white space": lambda: fill_form(ALL_STEPS, "a" + "\x01" * (MAX_REQUEST_BYTES // 2)),
    "percent escapes": lambda: fill_form(ALL_STEPS, "%20"),
    "new words": lambda: fill_form(ALL_STEPS, build_new_words()),
    "one-word CoNLL-U": lambda: fill_form("tagger&parser", "1\ta" + "\t_" * 8 + "\n\n"),
    "JSON lines": lambda: fill_json(
        "a\n" * (MAX_TEXT_CHARACTERS // 2), input="lines", confidence=True, offsets=True
    ),
    "JSON punctuation": lambda: fill_json("a,(" * (MAX_TEXT_CHARACTERS // 3), confidence=True),
    "JSON empty lists": lambda: fill_json([[]] * (MAX_TEXT_CHARACTERS // 2)),
    "JSON word lists": lambda: fill_json([["a"]] * (MAX_TEXT_CHARACTERS // 3)),
    "JSON longest sentences": lambda: fill_json(["a"] * MAX_WORDS, confidence=True),
}


class Connection:
    """A keep-alive connection that discards response bodies."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def open(cls, port: int) -> Connection:
        """Connect to `port` on loopback."""
        return cls(*await asyncio.open_connection("127.0.0.1", port))

    async def send(self, request: bytes) -> int:
        """Send `request`, read the whole response and return its status."""
        self._writer.write(request)
        head = await self._reader.readuntil(b"\r\n\r\n")
        remaining = int(re.findall(rb"content-length: (\d+)", head)[0])
        while remaining:
            remaining -= len(await self._reader.readexactly(min(remaining, 1 << 16)))
        return int(head.split()[1])

    def close(self) -> None:
        """Close the connection."""
        self._writer.close()


def read_megabytes(pid: int, field: str) -> int:
    """Return a memory figure of /proc/PID/status."""
    status = Path(f"/proc/{pid}/status").read_text()
    return round(int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6)


def read_cpu_seconds(pid: int) -> float:
    """Return the user and system time of a process."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def send_all(port: int, requests: Iterator[bytes], latencies: list[float]) -> None:
    """Send `requests` one after another, and record the latency of each."""
    with closing(await Connection.open(port)) as connection:
        for request in requests:
            start = time.perf_counter()
            assert await connection.send(request) == 200
            latencies.append(time.perf_counter() - start)


async def measure_throughput(pid: int, port: int, lines: list[str]) -> dict[str, float]:
    """Send each of `lines` once, from `CLIENT_COUNT` connections."""
    requests = iter(list(map(format_sentence_request, lines)))
    await send_all(port, islice(requests, 1), [])
    latencies: list[float] = []
    start, cpu_start = time.perf_counter(), read_cpu_seconds(pid)
    await asyncio.gather(*(send_all(port, requests, latencies) for _ in range(CLIENT_COUNT)))
    return {
        "calls a second": round(len(latencies) / (time.perf_counter() - start)),
        "calls a CPU second": round(len(latencies) / (read_cpu_seconds(pid) - cpu_start)),
        "p99 milliseconds": round(1000 * float(np.percentile(latencies, 99)), 1),
        "megabytes": read_megabytes(pid, "VmRSS"),
    }


async def measure_costly_request(
    pid: int, port: int, request: bytes, lines: list[str], timeout: float
) -> dict[str, float | None]:
    """Send `request`, and a sentence every 50 ms until its response or `timeout`."""
    probes, latencies, status = map(format_sentence_request, cycle(lines)), [], None
    await send_all(port, islice(probes, 1), [])
    start = time.perf_counter()
    with closing(await Connection.open(port)) as connection:
        costly = asyncio.create_task(asyncio.wait_for(connection.send(request), timeout))
        while not (await asyncio.wait([costly], timeout=0.05))[0]:
            await send_all(port, islice(probes, 1), latencies)
        with suppress(TimeoutError):
            status = costly.result()
    return {
        "status": status,
        "seconds": round(time.perf_counter() - start, 1),
        "peak megabytes": read_megabytes(pid, "VmHWM"),
        "slowest sentence milliseconds": round(1000 * max(latencies, default=0)),
    }


def measure_call_rate(parse: Callable[[list[str]], object], lines: list[str]) -> int:
    """Return the texts that `parse` handles in a CPU second."""
    start = time.process_time()
    parse(lines)
    return round(len(lines) / (time.process_time() - start))


def main() -> None:
    """Run the measurements that the arguments select, and record them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path, help="a sentence a line")
    parser.add_argument("--calls", type=int, default=50_000, help="0 skips the throughput")
    parser.add_argument("--spacy", help="a spaCy pipeline to call on the same sentences")
    parser.add_argument("--costly", nargs="*", choices=COSTLY_REQUESTS, default=COSTLY_REQUESTS)
    parser.add_argument("--timeout", type=float, default=900, help="seconds for a costly request")
    arguments = parser.parse_args()
    with arguments.text.open(encoding="utf-8") as stream:
        lines = [line.strip() for line in islice(stream, max(arguments.calls, 1000))]
    name = Path(arguments.model).name

    if arguments.calls:
        with serving(arguments.model) as (pid, port):
            result = asyncio.run(measure_throughput(pid, port, lines))
        nlp = treestill.load(arguments.model)
        result["pipe texts a CPU second"] = measure_call_rate(
            lambda texts: sum(len(document.to_conllu()) for document in nlp.pipe(texts)), lines
        )
        if arguments.spacy:
            import spacy

            peer = spacy.load(arguments.spacy, exclude=["ner"])
            result["spaCy calls a second"] = measure_call_rate(
                lambda texts: list(map(peer, texts)), lines[:1000]
            )
        record("server", name, result)

    for shape in arguments.costly:
        request = COSTLY_REQUESTS[shape]()
        with serving(arguments.model) as (pid, port):
            cost = asyncio.run(measure_costly_request(pid, port, request, lines, arguments.timeout))
        record("server_limits", f"{name}: {shape}", cost)


if __name__ == "__main__":
    main()
