"""MISC attributes, including those that record the whitespace around tokens."""

import re
from collections.abc import Collection

from treestill.corpus.column import Column

BLANK = "_"
NO_SPACE = "SpaceAfter=No"

_ESCAPES = {" ": r"\s", "\t": r"\t", "\r": r"\r", "\n": r"\n", "|": r"\p", "\\": "\\\\"}
_UNESCAPES = {escape: character for character, escape in _ESCAPES.items()}
_ESCAPE_SEQUENCE = re.compile(r"\\u[0-9A-Fa-f]{4}|\\[strnp\\]")


def parse_attributes(cell: str) -> dict[str, str]:
    """Return the `Name=Value` pairs of a FEATS or MISC cell."""
    if cell == BLANK:
        return {}
    return {name: value for name, _, value in (pair.partition("=") for pair in cell.split("|"))}


def remove_attributes(misc: str, names: Collection[str]) -> str:
    """Return the cell `misc` without the attributes `names`."""
    pairs = [pair for pair in misc.split("|") if pair.partition("=")[0] not in names]
    return "|".join(pairs) or BLANK


def set_attribute(misc: str, name: str, value: str) -> str:
    """Return the cell `misc` with `name` set to `value`, as its last attribute."""
    if name in misc:
        misc = remove_attributes(misc, (name,))
    return f"{name}={value}" if misc == BLANK else f"{misc}|{name}={value}"


def set_column_attribute(misc: Column, name: str, values: Column) -> Column:
    """Return `misc` with `name` set to each word's cell of `values`, unless that is empty."""
    words = values.values.astype(bool)[values.ids].nonzero()[0]
    prefixes = misc.map_strings(lambda cell: set_attribute(cell, name, "")).values
    cells = prefixes[misc.ids[words]] + values.values[values.ids[words]]
    return misc.replace(words, cells.tolist())


def escape_spaces(spaces: str) -> str:
    """Escape the characters of `spaces` that are invisible or could end a cell or a line."""
    return "".join(map(_escape_character, spaces))


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isprintable() or character > "\uffff":
        return character
    return f"\\u{ord(character):04X}"


def unescape_spaces(value: str) -> str:
    """Invert `escape_spaces`."""
    return _ESCAPE_SEQUENCE.sub(
        lambda match: _UNESCAPES.get(match[0]) or chr(int(match[0][2:], 16)), value
    )


def format_space_after(spaces: str) -> str:
    """Return the MISC cell of a token that is followed by `spaces`."""
    if spaces == " ":
        return BLANK
    return f"SpacesAfter={escape_spaces(spaces)}" if spaces else NO_SPACE


def parse_spacing(form: str, misc: str) -> tuple[str, str, str]:
    """Return the whitespace before a token, its source text, and the whitespace after it."""
    if "Space" not in misc:
        return "", form, " "
    attributes = parse_attributes(misc)
    default_after = "" if attributes.get("SpaceAfter") == "No" else " "
    return (
        unescape_spaces(attributes.get("SpacesBefore", "")),
        unescape_spaces(attributes["SpacesInToken"]) if "SpacesInToken" in attributes else form,
        unescape_spaces(attributes.get("SpacesAfter", default_after)),
    )
