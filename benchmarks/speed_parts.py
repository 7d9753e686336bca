"""The measurements of speed.py. Each public method of `SpeedBenchmark` returns one table."""

import asyncio
import filecmp
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import interface_speed
from common import Row, get_splits, serving
from search_speed import compare_with_udapi
from texts import count_conllu_words, iter_sentences, shuffle_long_words, take_words, write_lines
from timing import Cost, call_in_new_process, get_version, measure_command, pin_to_cores, run_python

import treestill

FILE_WORDS = 500_000
SPACY_WORDS = 20_000
PIPE_WORDS = 200_000
LATENCY_SENTENCES = 300
PROFILE_WORDS = 200_000
WORKER_WORDS = 1_000_000
MEMORY_WORDS = (1_000_000, 10_000_000)
DOCUMENT_COUNT = 100_000
MAX_DOCUMENT_CHARACTERS = 80
SEARCH_WORDS = 3_000_000
SERVER_CALLS = 10_000

RATE = "Words per second"
SPACY_RATIO = "Times spaCy"


class NamedModel(NamedTuple):
    """A model's label in the table, the language of its text, and its name or directory."""

    label: str
    language: str
    model: str


class ParseResult(NamedTuple):
    """The cost of a `parse` command, and the number of words that it wrote."""

    cost: Cost
    word_count: int

    @property
    def rate(self) -> float:
        """Words per second, start-up included."""
        return self.word_count / self.cost.seconds


class WordTime(NamedTuple):
    """The microseconds per word inside and outside the network."""

    network: float
    other: float


def round_rate(rate: float) -> int:
    """Round to three significant digits; repeated runs differ by more."""
    return round(float(f"{rate:.3g}"))


@dataclass
class SpeedBenchmark:
    """The inputs of one run, and the measurements that several tables share.

    Attributes:
        data: The directory with `raw/` and `treebanks/`.
        directory: A temporary directory for inputs and outputs.
        scale: A factor for all input sizes.
        repeats: How often each installed model is timed; the fastest run counts.
        models: Models to time besides the installed ones.
        baseline: Another checkout of treestill.
    """

    data: Path
    directory: Path
    scale: float
    repeats: int
    models: Sequence[NamedModel]
    baseline: Path | None

    def _scale(self, size: int) -> int:
        return max(round(size * self.scale), 1)

    def _sample(self, language: str, word_count: int) -> Iterator[str]:
        return take_words(iter_sentences(self.data, language), self._scale(word_count))

    def _write_text(self, lines: Iterable[str]) -> Path:
        return write_lines(self.directory / "input.txt", lines)

    def _run_parse(self, model: str, text: Path, output: Path, workers: int, repeats: int) -> Cost:
        """Time `parse`, after a run on the first line that caches the bytecode and the model."""
        with text.open(encoding="utf-8") as stream:
            first_line = write_lines(text.with_stem("first-line"), [stream.readline().strip()])
        options = "-m", model, "-o", output, "--workers", workers
        with pin_to_cores(workers):
            measure_command("parse", first_line, *options)
            return measure_command("parse", text, *options, repeats=repeats)

    def _parse(self, model: str, lines: Iterable[str], repeats: int = 1) -> ParseResult:
        output = self.directory / "output.conllu"
        cost = self._run_parse(model, self._write_text(lines), output, 1, repeats)
        return ParseResult(cost, count_conllu_words(output))

    def _profile(self, model: str | Path, output: Path, checkout: Path | None = None) -> WordTime:
        script = Path(__file__).with_name("network_time.py")
        text = self._write_text(self._sample("de", PROFILE_WORDS))
        with pin_to_cores(1):
            seconds = json.loads(run_python(script, model, text, output, checkout=checkout))
        word_count = count_conllu_words(output)
        return WordTime(*(1e6 * seconds[name] / word_count for name in WordTime._fields))

    def _measure_spacy_rates(self, lines: Iterable[str], sizes: Sequence[int]) -> dict[int, float]:
        texts = list(take_words(lines, self._scale(SPACY_WORDS)))
        with pin_to_cores(1):
            return call_in_new_process(interface_speed.measure_spacy_rates, texts, sizes)

    @cached_property
    def _spacy_rates(self) -> dict[int, float]:
        sentences = iter_sentences(self.data, "de")
        return self._measure_spacy_rates(sentences, interface_speed.SPACY_BATCH_SIZES)

    @property
    def _spacy_batch_size(self) -> int:
        return max(self._spacy_rates, key=self._spacy_rates.__getitem__)

    def _compare_with_spacy(self, label: str, rate: float) -> Row:
        spacy_rate = max(self._spacy_rates.values())
        return {"Model": label, RATE: round_rate(rate), SPACY_RATIO: round(rate / spacy_rate, 2)}

    def _measure_model(self, model: NamedModel, repeats: int = 1) -> Row:
        result = self._parse(model.model, self._sample(model.language, FILE_WORDS), repeats)
        return self._compare_with_spacy(model.label, result.rate)

    def measure_files(self) -> list[Row]:
        """Time spaCy, and each installed model from file to file."""
        label = f"spaCy, batch size {self._spacy_batch_size}"
        rows = [self._compare_with_spacy(label, max(self._spacy_rates.values()))]
        for name in treestill.list_models():
            model = NamedModel(f"`{name}`", name.partition("-")[0], name)
            rows.append(self._measure_model(model, self.repeats))
        return rows

    def measure_models(self) -> list[Row]:
        """Time the models that are not installed."""
        return [self._measure_model(model) for model in self.models]

    def measure_interfaces(self) -> list[Row]:
        """Time `pipe` and single calls of spaCy, the library and the spaCy plug-in."""
        sentences = iter_sentences(self.data, "de")
        texts = list(take_words(sentences, self._scale(PIPE_WORDS)))
        single_texts = list(islice(sentences, self._scale(LATENCY_SENTENCES)))
        spacy_texts = list(take_words(texts, self._scale(3 * SPACY_WORDS)))
        batch_size = self._spacy_batch_size
        with pin_to_cores(1):
            spacy = call_in_new_process(
                interface_speed.measure_spacy, spacy_texts, single_texts, batch_size
            )
            library = call_in_new_process(interface_speed.measure_library, texts, single_texts)
            plugin = call_in_new_process(interface_speed.measure_plugin, texts, single_texts)
        speeds = {"spaCy": spacy, "`treestill.load`": library, "spaCy plug-in": plugin}
        return [
            {
                "Interface": name,
                "`pipe`, words per second": round_rate(speed.words_per_second),
                SPACY_RATIO: round(speed.words_per_second / spacy.words_per_second, 2),
                "One sentence, ms": round(1000 * speed.latency_seconds, 2),
                "Fraction of spaCy's": round(speed.latency_seconds / spacy.latency_seconds, 2),
            }
            for name, speed in speeds.items()
        ]

    def measure_unfamiliar_text(self) -> list[Row]:
        """Time both German parsers on text whose words they do not know."""
        texts = {
            "Swedish": self._sample("sv", FILE_WORDS),
            "German with every long word new": shuffle_long_words(self._sample("de", FILE_WORDS)),
        }
        rows: list[Row] = []
        for name, sentences in texts.items():
            lines = list(sentences)
            (spacy_rate,) = self._measure_spacy_rates(lines, [self._spacy_batch_size]).values()
            rate = self._parse("de", lines).rate
            rows.append(
                {
                    "Text": name,
                    RATE: round_rate(rate),
                    "spaCy's words per second": round_rate(spacy_rate),
                    SPACY_RATIO: round(rate / spacy_rate, 2),
                }
            )
        return rows

    def measure_network_time(self) -> list[Row]:
        """Split a word's time into the network and the rest, here and in the baseline."""
        if self.baseline is None:
            return []
        model = self.baseline / "src" / "treestill" / "models" / "de"
        outputs = self.directory / "baseline.conllu", self.directory / "output.conllu"
        baseline_time = self._profile(model, outputs[0], self.baseline)
        current_time = self._profile(model, outputs[1])
        is_equal = filecmp.cmp(*outputs, shallow=False)
        print(f"the output equals the baseline's: {is_equal}", file=sys.stderr)
        bundled_time = self._profile("de", outputs[1])
        baseline, current = get_version(self.baseline), treestill.__version__
        return [
            {
                "Code": code_version,
                "Model": f"`de` of {model_version}",
                "Network, µs per word": round(time.network, 2),
                "Outside it, µs per word": round(time.other, 2),
                "Fraction of the first row's": round(time.other / baseline_time.other, 2),
            }
            for code_version, model_version, time in (
                (baseline, baseline, baseline_time),
                (current, baseline, current_time),
                (current, current, bundled_time),
            )
        ]

    def measure_workers(self) -> list[Row]:
        """Time `parse` with one and two workers, and check that their outputs are equal."""
        text = self._write_text(self._sample("de", WORKER_WORDS))
        outputs = {count: self.directory / f"workers-{count}.conllu" for count in (1, 2)}
        seconds = {
            count: self._run_parse("de", text, output, count, repeats=1).seconds
            for count, output in outputs.items()
        }
        assert filecmp.cmp(outputs[1], outputs[2], shallow=False)
        word_count = count_conllu_words(outputs[1])
        return [
            {
                "Workers": count,
                RATE: round_rate(word_count / seconds[count]),
                "Speed-up": round(seconds[1] / seconds[count], 2),
            }
            for count in seconds
        ]

    def measure_first_parse(self) -> list[Row]:
        """Time `parse` on one sentence, for each installed model."""
        rows: list[Row] = []
        for name in treestill.list_models():
            result = self._parse(name, self._sample(name.partition("-")[0], 1), repeats=3)
            rows.append({"Model": f"`{name}`", "Seconds": round(result.cost.seconds, 2)})
        return rows

    def measure_documents(self) -> list[Row]:
        """Time short documents from JSON Lines to CSV, and from plain text to CoNLL-U."""
        sentences = iter_sentences(self.data, "de")
        short_sentences = (text for text in sentences if len(text) <= MAX_DOCUMENT_CHARACTERS)
        texts = list(islice(short_sentences, self._scale(DOCUMENT_COUNT)))
        paragraphs = self._parse("de", (f"{text}\n" for text in texts))
        records = (
            json.dumps({"id": f"d{index}", "text": text}, ensure_ascii=False)
            for index, text in enumerate(texts)
        )
        jsonl = write_lines(self.directory / "input.jsonl", records)
        table_cost = self._run_parse("de", jsonl, self.directory / "output.csv", 1, repeats=1)
        costs = {("Text", "CoNLL-U"): paragraphs.cost, ("JSON Lines", "CSV"): table_cost}
        return [
            {
                "Input": input_format,
                "Output": output_format,
                RATE: round_rate(paragraphs.word_count / cost.seconds),
                "Relative speed": round(paragraphs.cost.seconds / cost.seconds, 2),
            }
            for (input_format, output_format), cost in costs.items()
        ]

    def measure_evaluation(self) -> list[Row]:
        """Time reading and scoring the German test set, beside Udapi and the official scorer."""
        from evaluation_speed import measure_evaluation_speed

        with pin_to_cores(1):
            gold = get_splits(self.data / "treebanks" / "de_gsd").test
            rates = measure_evaluation_speed(gold, "de", self.repeats)
        rows: list[Row] = [
            {
                "Function": f"`{name}`",
                RATE: round_rate(rates[name]),
                "Peer": peer,
                "Its words per second": round_rate(rates[peer]),
                "Speed-up": rates[f"{name} / {peer}"],
            }
            for name, peer in (("read_conllu", "Udapi reader"), ("evaluate", "official scorer"))
        ]
        return [*rows, {"Function": "`compare`", RATE: round_rate(rates["compare"])}]

    def measure_search(self) -> list[Row]:
        """Time `search --count` beside a Udapi script."""
        treebank = get_splits(self.data / "treebanks" / "de_gsd").train
        with pin_to_cores(1):
            compare_with_udapi(treebank, 100)  # Caches the bytecode of both programs.
            result = call_in_new_process(compare_with_udapi, treebank, self._scale(SEARCH_WORDS))
        return [
            {
                "Program": label,
                RATE: round_rate(result[f"{name} words per second"]),
                "Speed-up": speedup,
                "Peak MB": result[f"{name} peak MB"],
            }
            for label, name, speedup in (
                ("Udapi script", "udapi", 1.0),
                ("`search --count`", "treestill", result["speedup"]),
            )
        ]

    def measure_server(self) -> list[Row]:
        """Send one-sentence requests to a server from concurrent clients."""
        from server_load import CLIENT_COUNT, measure_throughput

        lines = list(islice(iter_sentences(self.data, "de"), self._scale(SERVER_CALLS)))
        with pin_to_cores(2), serving("de") as (pid, port):
            result = asyncio.run(measure_throughput(pid, port, lines))
        return [
            {
                "Clients": CLIENT_COUNT,
                "Requests per second": round_rate(result["calls a second"]),
                "p99 latency, ms": round(result["p99 milliseconds"]),
                "MB": result["megabytes"],
            }
        ]

    def measure_memory(self) -> list[Row]:
        """Measure the peak memory of `parse` on German texts of increasing size."""
        results = [self._parse("de", self._sample("de", size)) for size in MEMORY_WORDS]
        return [
            {
                "Words": round_rate(result.word_count),
                "Peak MB": result.cost.peak_megabytes,
                RATE: round_rate(result.rate),
            }
            for result in results
        ]
