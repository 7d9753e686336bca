"""A sample of raw text as shuffled shards on disk, without duplicates or held-out sentences."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from hashlib import blake2b
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from treestill.config import DistillationConfig
from treestill.corpus.conllu import format_sentence
from treestill.corpus.sentence import Sentence
from treestill.errors import TreestillError
from treestill.io.atomic_writes import write_text
from treestill.io.directories import read_json, write_json
from treestill.training.moore_lewis import MooreLewisScorer
from treestill.training.raw_text import HeldOutFilter, normalize_sentence

SHARD_WORDS = 50_000
MAX_SENTENCE_WORDS = 120
"""A longer raw sentence is probably a list or a table, and is the most expensive to label."""

_COUNTS_FILE = "counts.json"
_SHARD_SIZES_FILE = "shard-words.json"
_BUCKET_COUNT = 128
_LANGUAGE_MODEL_SENTENCES = 100_000


class Shard(NamedTuple):
    """A compressed file of sentences, and its number of words."""

    path: Path
    word_count: int


class _Record(NamedTuple):
    """A sentence: its sort key, its text as a shard stores it, and its forms."""

    key: str
    content: str
    forms: list[str]


def write_shards(
    sentences: Iterable[Sentence],
    held_out: HeldOutFilter,
    treebank: Sequence[Sentence],
    config: DistillationConfig,
    seed: int,
    directory: Path,
    annotated: bool,
) -> None:
    """Write a sample of `sentences` into `directory`, as CoNLL-U if `annotated`, else as lines.

    The first shards hold `config.raw_words` words, and the rest `config.intermediate_words`.
    The shuffle is external: a seeded hash assigns each sentence to a bucket file and orders it
    there, so that one bucket at a time is in memory and duplicates share a key.
    """
    writer = _ShardWriter(directory, "conllu" if annotated else "txt")
    with TemporaryDirectory(dir=directory) as bucket_directory:
        buckets = [Path(bucket_directory, str(index)) for index in range(_BUCKET_COUNT)]
        counts = _write_buckets(sentences, held_out, seed, buckets, annotated)
        counts["distinct"] = sum(len(_read_bucket(bucket)) for bucket in buckets)
        teacher_records = _limit_words(_iter_sample(buckets, treebank, config), config.raw_words)
        used_keys: set[str] = set()
        for record in teacher_records:
            writer.add_record(record)
            if config.intermediate_words:
                used_keys.add(record.key)
        writer.flush()
        unused_records = (r for r in _iter_shuffled(buckets) if r.key not in used_keys)
        for record in _limit_words(unused_records, config.intermediate_words):
            writer.add_record(record)
        writer.flush()
    if not writer.word_count:
        raise TreestillError("`raw` has no sentences, other than dev and test ones", "raw")
    totals = {"sampled": writer.sentence_count, "words": writer.word_count}
    write_json(directory / _COUNTS_FILE, {**counts, **totals})
    write_json(directory / _SHARD_SIZES_FILE, writer.shard_sizes)


def read_sample_counts(directory: Path) -> dict[str, int]:
    """Return the number of sentences that passed each filter, and the number of sampled `words`."""
    return read_json(directory / _COUNTS_FILE)


def list_shards(directory: Path) -> list[Shard]:
    """Return the shards in `directory`, in order, without reading them."""
    paths = sorted(directory.glob("*.gz"))
    if (directory / _SHARD_SIZES_FILE).exists():
        sizes = read_json(directory / _SHARD_SIZES_FILE)
        return [Shard(path, sizes[path.name]) for path in paths]
    # Up to format 3, only the total is stored. Each estimate is off by at most one sentence.
    last_size = read_sample_counts(directory)["words"] - SHARD_WORDS * (len(paths) - 1)
    return [*(Shard(path, SHARD_WORDS) for path in paths[:-1]), Shard(paths[-1], last_size)]


def take_shards(shards: Sequence[Shard], word_count: int) -> list[Shard]:
    """Return the shortest prefix of `shards` that has `word_count` words, or all of them."""
    prefix: list[Shard] = []
    for shard in shards:
        if word_count <= 0:
            break
        prefix.append(shard)
        word_count -= shard.word_count
    return prefix


def count_shard_words(shards: Iterable[Shard]) -> int:
    """Return the total number of words in `shards`."""
    return sum(shard.word_count for shard in shards)


class _ShardWriter:
    """Writes records into numbered shards, ending one at each multiple of `SHARD_WORDS`."""

    def __init__(self, directory: Path, suffix: str) -> None:
        self.sentence_count = self.word_count = 0
        self.shard_sizes: dict[str, int] = {}
        self._directory, self._suffix = directory, suffix
        self._buffer: list[_Record] = []

    def add_record(self, record: _Record) -> None:
        self._buffer.append(record)
        self.sentence_count += 1
        self.word_count += len(record.forms)
        if self.word_count >= (len(self.shard_sizes) + 1) * SHARD_WORDS:
            self.flush()

    def flush(self) -> None:
        if self._buffer:
            name = f"{len(self.shard_sizes):06}.{self._suffix}.gz"
            write_text(self._directory / name, "".join(record.content for record in self._buffer))
            self.shard_sizes[name] = sum(len(record.forms) for record in self._buffer)
            self._buffer.clear()


def _write_buckets(
    sentences: Iterable[Sentence],
    held_out: HeldOutFilter,
    seed: int,
    buckets: Sequence[Path],
    annotated: bool,
) -> Counter[str]:
    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        streams = [stack.enter_context(bucket.open("w", encoding="ascii")) for bucket in buckets]
        for sentence in sentences:
            counts["read"] += 1
            text = sentence.text
            normalized = normalize_sentence(text)
            if not normalized or len(sentence) > MAX_SENTENCE_WORDS:
                continue
            counts["usable"] += 1
            if held_out.is_held_out(sentence, normalized):
                continue
            counts["not held out"] += 1
            key = blake2b(f"{seed} {normalized}".encode(), digest_size=10).digest()
            content = format_sentence(sentence) if annotated else text + "\n"
            line = f"{key.hex()} {json.dumps([content, sentence.form])}\n"
            streams[key[0] % len(streams)].write(line)
    return counts


def _limit_words(records: Iterator[_Record], word_count: float) -> Iterator[_Record]:
    while word_count > 0 and (record := next(records, None)):
        yield record
        word_count -= len(record.forms)


def _iter_sample(
    buckets: Sequence[Path], treebank: Sequence[Sentence], config: DistillationConfig
) -> Iterator[_Record]:
    """Yield the random part of the sample, then the sentences that are most like `treebank`."""
    records = _iter_shuffled(buckets)
    random_count, remaining_words = 0, config.raw_words
    for record in _limit_words(records, config.raw_words * (1 - config.in_domain_fraction)):
        yield record
        random_count += 1
        remaining_words -= len(record.forms)

    def iter_forms(start: int, stop: int | None = None) -> Iterator[list[str]]:
        return (record.forms for record in islice(_iter_shuffled(buckets), start, stop))

    if config.in_domain_fraction:
        treebank_forms = (sentence.form for sentence in treebank)
        scorer = MooreLewisScorer(treebank_forms, iter_forms(0, _LANGUAGE_MODEL_SENTENCES))
        threshold = scorer.find_threshold(iter_forms(random_count), remaining_words)
        yield from (r for r in records if scorer.score_sentence(r.forms) >= threshold)


def _iter_shuffled(buckets: Iterable[Path]) -> Iterator[_Record]:
    for lines in map(_read_bucket, buckets):
        yield from (_Record(key, *json.loads(lines[key])) for key in sorted(lines))


def _read_bucket(bucket: Path) -> dict[str, str]:
    """Return the serialized record of each distinct key."""
    with bucket.open(encoding="ascii") as lines:
        return dict(line.split(" ", 1) for line in lines)
