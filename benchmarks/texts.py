"""Input texts for the benchmarks, from DATA/raw/LANGUAGE*.txt.xz with a sentence a line."""

import lzma
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_TOKEN = re.compile(r"\w[\w-]*|[^\w\s]")
_LONG_WORD_SUFFIX = re.compile(r"(?<=\w)\w{5,}")


def iter_sentences(data: Path, language: str) -> Iterator[str]:
    """Yield the lines of `LANGUAGE.txt.xz` and then of `LANGUAGE-*.txt.xz`, in an endless cycle."""
    directory = data / "raw"
    paths = [directory / f"{language}.txt.xz", *sorted(directory.glob(f"{language}-*.txt.xz"))]
    while True:
        for path in paths:
            with lzma.open(path, "rt", encoding="utf-8") as stream:
                yield from filter(None, map(str.strip, stream))


def take_words(sentences: Iterable[str], word_count: int) -> Iterator[str]:
    """Yield the first `sentences`, up to about `word_count` words and punctuation marks."""
    for sentence in sentences:
        yield sentence
        word_count -= len(_TOKEN.findall(sentence))
        if word_count <= 0:
            return


def shuffle_long_words(sentences: Iterable[str]) -> Iterator[str]:
    """Shuffle all letters but the first of each word with at least six, which makes it unknown."""
    rng = random.Random(1)

    def shuffle(match: re.Match[str]) -> str:
        return "".join(rng.sample(match[0], len(match[0])))

    return (_LONG_WORD_SUFFIX.sub(shuffle, sentence) for sentence in sentences)


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    """Write `lines` to `path`, and return `path`."""
    with path.open("w", encoding="utf-8") as stream:
        stream.writelines(f"{line}\n" for line in lines)
    return path


def count_conllu_words(path: Path) -> int:
    """Return the number of syntactic words in a CoNLL-U file."""
    with path.open("rb") as stream:
        return sum(line.partition(b"\t")[0].isdigit() for line in stream)
