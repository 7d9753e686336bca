"""Tagsets: the columns and features that make up a word's tag, as in `upos+VerbForm`."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import repeat

from treestill.corpus.column import Column
from treestill.corpus.misc import parse_attributes
from treestill.corpus.sentence import TAG_COLUMNS, Sentence
from treestill.errors import TreestillError

DEFAULT_TAGSETS = ("upos", "upos+VerbForm+PronType", "xpos", "xpos+feats")
TAGSET_PATTERN = r"^(upos|xpos)(\+(upos|xpos|feats|[A-Z][A-Za-z0-9]*(\[[a-z0-9]+\])?))*$"


def get_tags(sentence: Sentence, tagset: str) -> list[str]:
    """Return each word's tag in `tagset`."""
    return _build_tags(tagset, sentence.upos, sentence.xpos, sentence.feats)


def get_tag_column(tagset: str, upos: Column, xpos: Column, feats: Column) -> Column:
    """Return each word's tag in `tagset`, given the three tag columns."""
    return Column.from_cells(_build_tags(tagset, upos.cells, xpos.cells, feats.cells))


def _build_tags(tagset: str, upos: list[str], xpos: list[str], feats: list[str]) -> list[str]:
    if tagset in TAG_COLUMNS:
        return (upos, xpos, feats)[TAG_COLUMNS.index(tagset)][:]
    return list(map(_build_tag, repeat(tagset), upos, xpos, feats, strict=False))


@lru_cache(maxsize=1 << 14)
def _build_tag(tagset: str, upos: str, xpos: str, feats: str) -> str:
    values = parse_attributes(feats) | {"upos": upos, "xpos": xpos, "feats": feats}
    return "+".join(values[part] for part in tagset.split("+") if part in values)


def check_tagset(tagset: str, columns: Collection[str] | None = None) -> None:
    """Raise `TreestillError` if `tagset` is malformed or needs a column outside `columns`."""
    if not re.fullmatch(TAGSET_PATTERN, tagset):
        raise TreestillError(
            f"invalid tagset {tagset!r}: expected upos or xpos, optionally joined by + with other "
            f"columns or features, as in {', '.join(DEFAULT_TAGSETS)}"
        )
    if columns is None:
        return
    for part in tagset.split("+"):
        if (column := part if part in TAG_COLUMNS else "feats") not in columns:
            raise TreestillError(
                f"the tagset {tagset} needs {column.upper()}, which is blank or skipped"
            )
