"""Creating and reopening a run directory: its settings, its raw sample and reused files."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from hashlib import sha256
from itertools import chain
from pathlib import Path

from treestill.config import Config
from treestill.corpus.conllu import format_sentences
from treestill.corpus.sentence import Sentence
from treestill.errors import TreestillError
from treestill.io.directories import (
    JsonObject,
    check_settings_unchanged,
    find_changed_settings,
    is_content,
    lock_directory,
    read_json,
    replace_directory,
    write_json,
)
from treestill.io.streams import StrPath, compute_file_digest, is_conllu, read_text
from treestill.io.temporary_files import create_temporary_directory
from treestill.io.validation import check_paths
from treestill.tokenizer.data import TokenizerData
from treestill.tokenizer.raw_statistics import RawStatistics
from treestill.tokenizer.tokenizer import Tokenizer
from treestill.tokenizer.training import learn_tokenizer
from treestill.training.data import TrainingData
from treestill.training.migration import add_implied_settings, migrate_config
from treestill.training.progress import log
from treestill.training.raw_text import HeldOutFilter, check_raw_files, read_raw_sentences
from treestill.training.run import RAW_DIRECTORY, RAW_TOKENIZER_FILE, WORD_VECTORS_FILE, Run
from treestill.training.sampling import list_shards, write_shards

RUN_FORMAT = 4
SETTINGS_FILE = "run.json"

_SAMPLE_SETTINGS = ("raw", "dev", "test", "encoding")
_TEACHER_SETTINGS = (
    "train",
    "teacher",
    "lexicon_file",
    "skip",
    "teacher_network",
    "teacher_training",
)
_REUSABLE_FILES = {
    WORD_VECTORS_FILE: ("vectors",),
    "stages/teacher.json": _TEACHER_SETTINGS,
    "stages/teacher": _TEACHER_SETTINGS,
    "labels/teacher": _TEACHER_SETTINGS,
}
"""What a run can take from another besides the raw sample, and the settings that must be equal."""


def migrate_run_config(path: StrPath, config: Config) -> Config:
    """Return `config` with the former defaults if `path` is a run of an earlier format."""
    if not Path(path, SETTINGS_FILE).is_file():
        return config
    return migrate_config(config, _read_run_settings(Path(path)))


@contextmanager
def open_run(
    path: StrPath,
    recipe: str,
    data: TrainingData,
    raw: Sequence[StrPath],
    recipe_settings: Mapping[str, str | None] | None = None,
    reuse: StrPath | None = None,
) -> Iterator[Run]:
    """Lock the run directory `path`, sample the raw text if that is not done, and yield the run.

    Args:
        path: A new or empty directory, or a run with the same settings and data.
        recipe: "distill" or "selftrain".
        data: The treebank, and settings that have passed through `migrate_run_config`.
        raw: Raw text files. They may be omitted with `reuse`.
        recipe_settings: Further settings that must not change when the run resumes.
        reuse: Another run, whose raw sample, vectors, teacher and labels are used if they apply.
    """
    directory = Path(path)
    if raw or not reuse:
        check_raw_files(raw)
    check_paths(raw, output_directories=[path])
    reused_settings = _read_run_settings(Path(reuse)) if reuse else {}
    options = data.options
    settings: JsonObject = {
        "format": RUN_FORMAT,
        "recipe": recipe,
        "seed": options.seed,
        "encoding": options.encoding,
        "train": _compute_digest(data.train),
        "dev": _compute_digest(data.dev),
        "test": _compute_digest(data.test),
        "raw": [compute_file_digest(file) for file in raw] or reused_settings.get("raw"),
        "vectors_file": options.vectors and compute_file_digest(options.vectors),
        "lexicon_file": options.lexicon and compute_file_digest(options.lexicon),
        **(recipe_settings or {}),
        **data.config.model_dump(mode="json"),
    }
    if reuse:
        _check_sample_reusable(Path(reuse), reused_settings, settings)

    with lock_directory(path, SETTINGS_FILE, settings, "a run"):
        stored = add_implied_settings(_read_run_settings(directory), data.config)
        if recipe == "distill":  # A generation does not depend on how many follow it.
            stored["distillation"].pop("generations", None)
        current = settings | {"format": stored["format"]}
        check_settings_unchanged(path, stored, current)
        if reuse:
            _reuse_files(Path(reuse), directory, data, reused_settings, current)
        if not (directory / RAW_DIRECTORY).exists():
            prepare_raw_shards(directory / RAW_DIRECTORY, data, raw)
        yield Run.open(directory, recipe, data)


def prepare_raw_shards(directory: Path, data: TrainingData, raw: Sequence[StrPath]) -> None:
    """Learn a tokenizer, and write it and a sample of the files `raw` into `directory`."""
    log.info("reading the raw text")
    encoding = data.options.encoding
    tokenizer_data = _learn_tokenizer_with_raw_text(data, raw, encoding)
    tokenizer = Tokenizer(tokenizer_data)
    with replace_directory(directory) as new_directory:
        write_shards(
            chain.from_iterable(read_raw_sentences(path, tokenizer, encoding) for path in raw),
            held_out=HeldOutFilter([*data.dev, *data.test], tokenizer),
            treebank=data.train,
            config=data.config.distillation,
            seed=data.options.seed,
            directory=new_directory,
            annotated=is_conllu(raw[0]),
        )
        write_json(new_directory / RAW_TOKENIZER_FILE, asdict(tokenizer_data))


def _learn_tokenizer_with_raw_text(
    data: TrainingData, raw: Sequence[StrPath], encoding: str
) -> TokenizerData:
    if is_conllu(raw[0]):
        tokenizer = Tokenizer(TokenizerData())
        texts = (s.text for path in raw for s in read_raw_sentences(path, tokenizer, encoding))
    else:
        texts = (chunk for path in raw for chunk in read_text(path, encoding))
    if data.base_tokenizer:
        return _add_abbreviations(data.base_tokenizer, RawStatistics(texts))
    return learn_tokenizer(data.treebank, texts)


def _add_abbreviations(base: TokenizerData, statistics: RawStatistics) -> TokenizerData:
    """Return `base` with the abbreviations of a text, except words that it knows without a stop."""
    known = {*base.abbreviations, *base.language.numeric_abbreviations, *map(str.lower, base.words)}
    new = [word for word in statistics.find_abbreviations() if word not in known]
    keeps_stops = 2 * len(base.dotted_tokens) > len(base.abbreviations)
    return replace(
        base,
        abbreviations=sorted([*base.abbreviations, *new]),
        dotted_tokens=sorted({*base.dotted_tokens, *new}) if keeps_stops else base.dotted_tokens,
    )


def _compute_digest(sentences: Sequence[Sentence]) -> str:
    return sha256(format_sentences(sentences).encode()).hexdigest()


def _read_run_settings(directory: Path) -> JsonObject:
    path = directory / SETTINGS_FILE
    settings = read_json(path) if path.exists() else {}
    version = settings.get("format")
    if isinstance(version, int) and version > RUN_FORMAT:
        raise TreestillError(f"{directory}: the run has format {version}; upgrade treestill")
    if version not in range(1, RUN_FORMAT + 1):
        raise TreestillError(f"{directory}: not a run: {SETTINGS_FILE} is missing or invalid")
    return settings


def _list_changes(stored: JsonObject, current: JsonObject, keys: Sequence[str]) -> list[str]:
    return list(find_changed_settings({key: stored.get(key) for key in keys}, current))


def _check_sample_reusable(source: Path, stored: JsonObject, current: JsonObject) -> None:
    if not (source / RAW_DIRECTORY).is_dir():
        raise TreestillError(f"`reuse` {source}: that run has not sampled its raw text", "reuse")
    changes = _list_changes(stored, current, _SAMPLE_SETTINGS)
    stored_sample, sample = stored["distillation"], current["distillation"]
    if stored_sample.get("like_treebank", 0) != sample["like_treebank"]:
        changes.append("distillation.like_treebank")
    elif sample["like_treebank"] and stored_sample["raw_words"] != sample["raw_words"]:
        changes.append("distillation.raw_words")
    if changes:
        raise TreestillError(
            f"`reuse` {source}: that run has other settings or data ({', '.join(changes)})", "reuse"
        )


def _reuse_files(
    source: Path, target: Path, data: TrainingData, stored: JsonObject, current: JsonObject
) -> None:
    """Link the files of the run `source` that `target` lacks and would compute identically."""
    if not (target / RAW_DIRECTORY).exists():
        with replace_directory(target / RAW_DIRECTORY) as raw_directory:
            _link_tree(source / RAW_DIRECTORY, raw_directory)
            if stored["train"] != current["train"]:
                paths = [shard.path for shard in list_shards(raw_directory)]
                tokenizer_data = _learn_tokenizer_with_raw_text(data, paths, "utf-8")
                write_json(raw_directory / RAW_TOKENIZER_FILE, asdict(tokenizer_data))
    for name, keys in _REUSABLE_FILES.items():
        if not (source / name).exists() or (target / name).exists():
            continue
        if changes := _list_changes(stored, current, keys):
            log.info("not reusing %s: other settings (%s)", source / name, ", ".join(changes))
            continue
        with create_temporary_directory(target / "reused") as temporary_directory:
            _link_tree(source / name, temporary_directory / "content")
            (target / name).parent.mkdir(exist_ok=True)
            (temporary_directory / "content").rename(target / name)


def _link_tree(source: Path, target: Path) -> None:
    """Copy a file or directory by hard links, which is safe since no file is modified in place."""
    if source.is_dir():
        target.mkdir(exist_ok=True)
        for entry in filter(is_content, source.iterdir()):
            _link_tree(entry, target / entry.name)
        return
    try:
        os.link(source, target)
    except OSError:  # Another file system, or one without hard links.
        shutil.copy(source, target)
