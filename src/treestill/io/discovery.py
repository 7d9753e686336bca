"""Finding the input files in a directory, and recognizing a file's kind by its content."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from treestill.errors import TreestillError
from treestill.io.formats import KINDS_BY_SUFFIX, FileKind, get_format_suffix
from treestill.io.streams import StrPath

logger = logging.getLogger(__name__)

_CONLLU_START = re.compile(
    r"[\ufeff\s]*+# ?(?:sent_id|global\.columns|newdoc id) ?="
    r"|(?:[\ufeff \t]*+(?:#.*+)?+\n)*+"  # Comments and blank lines, then a row with ten cells.
    r"\ufeff?[01][-.\d]*+(?:\t[^\t\n]*+){9}[ \t]*+\n"
)
_JSON_START = re.compile(r'[\ufeff\s]*+\[?\s*+\{\s*"[^"\n]*"\s*:')
_HEADER_CELL = re.compile(r'"?(\w[\w.-]*|)"?')


def list_directory(directory: StrPath, kind: FileKind | None) -> list[Path]:
    """Return the input files below `directory` in sorted order, and log how many are skipped.

    Hidden files and directories are ignored.

    Args:
        directory: The directory to search recursively.
        kind: The kind of the files to return; `text` includes Markdown. None selects the text
            files if there are any, and otherwise the only other kind that is present.

    Raises:
        TreestillError: There are no such files, or `kind` is None and the choice is ambiguous.
    """
    paths = list(_walk(Path(directory), ()))
    groups: defaultdict[str | None, list[Path]] = defaultdict(list)
    for path in paths:
        suffix = get_format_suffix(path)
        path_kind = KINDS_BY_SUFFIX.get(suffix) if suffix else "no suffix"
        groups["text" if path_kind == "markdown" != kind else path_kind].append(path)
    present = sorted(name for name in groups if name not in (None, "no suffix", "parquet"))
    if kind is None and len(present) > 1 and "text" not in present:
        raise TreestillError(
            f"{directory}: the directory has files of the kinds {', '.join(map(str, present))}; "
            "set `input` to choose one",
            "input",
        )
    chosen = kind or (present[0] if len(present) == 1 else "text")
    selected = groups[chosen] or groups["no suffix"]
    if not selected:
        suffixes = ", ".join(suffix for suffix, name in KINDS_BY_SUFFIX.items() if name == chosen)
        raise TreestillError(f"{directory}: the directory has no {chosen} files ({suffixes})")
    if skipped := sorted(set(paths) - set(selected)):
        logger.warning(
            "%s: reading %d %s files and skipping %d others, such as %s",
            directory,
            len(selected),
            chosen,
            len(skipped),
            skipped[0].relative_to(directory),
        )
    return selected


def _walk(directory: Path, ancestors: tuple[str, ...]) -> Iterator[Path]:
    """Follow links to directories, except those that form a cycle."""
    real_path = os.path.realpath(directory)
    if real_path in ancestors:
        return
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        raise TreestillError(f"{directory}: {error.strerror}") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _walk(Path(entry.path), (*ancestors, real_path))
        elif entry.is_file() or entry.is_symlink():  # A broken link is reported later.
            yield Path(entry.path)


def detect_file_kind(start: str, text_field: str = "text") -> FileKind:
    """Return the kind of a file that begins with `start`: `text` unless it has another's syntax.

    CSV and TSV are recognized by a header of plain names that includes `text_field`.
    """
    start = start.replace("\r\n", "\n").replace("\r", "\n") + "\n"
    if _CONLLU_START.match(start):
        return "conllu"
    if _JSON_START.match(start):
        return "jsonl"
    first_line = start.lstrip("\ufeff").partition("\n")[0]
    for delimiter in ",;\t":
        matches = [_HEADER_CELL.fullmatch(cell) for cell in first_line.split(delimiter)]
        names = [match[1].casefold() for match in matches if match]
        is_header = all(matches) and len(set(names) - {""}) > 1
        if is_header and text_field.casefold() in names:
            return "tsv" if delimiter == "\t" else "csv"
    return "text"
