"""Where boundaries can fall: text splits at gaps into chunks, and a chunk splits into atoms.

A gap is a run of white space. An atom is the smallest unit of a token: an address, a run of
letters, a run of digits or one grapheme cluster.
"""

import re
from functools import cache

import regex

_BLANK = r"\s\x00-\x1f\x7f-\x9f\u200b\ufeff"
# These belong to the character before them, and are part of a gap if there is none.
_INVISIBLE = (
    r"\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200c-\u200f\u202a-\u202e"
    r"\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\uffa0\ufff0-\ufffb"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_WIDE_STOPS = r"\u3002\uff01\uff1f"

GAP = re.compile(f"([{_BLANK}][{_BLANK}{_INVISIBLE}]*)")
PARAGRAPH_BREAK = re.compile(r"(?>\r\n|[\r\n])[^\r\n]*[\r\n]|\u2029")
LINE_BREAK = re.compile(r"[\r\n]")
SPECIAL_GAP_CHARACTER = re.compile(f"[{_BLANK}{_INVISIBLE}{_WIDE_STOPS}](?<![ \t\r\n])")
"""Without any of these characters, `str.split` finds the same chunks as `split_at_gaps`."""

_VISIBLE = re.compile(f"[^{_BLANK}{_INVISIBLE}]")
_WIDE_STOP = re.compile(f"[{_WIDE_STOPS}]")
# Scripts without spaces have an empty gap after a sentence.
_GAP_OR_WIDE_STOP = (
    f"([{_BLANK}][{_BLANK}{_INVISIBLE}]*"
    rf"|(?<=[{_WIDE_STOPS}][\p{{Pe}}\p{{Pf}}]{{0,3}})"
    rf"(?=[[\p{{L}}\p{{N}}\p{{Ps}}\p{{Pi}}]--[\p{{Grapheme_Extend}}\u0e33\u0eb3{_INVISIBLE}]]))"
)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc"
UNSPACED = regex.compile(f"[{_UNSPACED}]")
"""A character of a script that is written without spaces between words."""
MAY_BE_UNSPACED = re.compile("[^\x00-\u0dff]")
"""A faster test, which is true for all such characters."""

# \X counts all preceding regional indicators at each flag, which is quadratic in a run of flags.
_FLAG = r"\p{Regional_Indicator}{1,2}[\p{GCB=Extend}\p{GCB=SpacingMark}\u200d]*"
GRAPHEME = rf"(?:\p{{GCB=Prepend}}*+{_FLAG}|\X)[{_INVISIBLE}\p{{M}}]*"

_ADDRESS_END = rf"(?<=[\w/=#&+~)-])(?![\p{{M}}\p{{Emoji_Modifier}}{_INVISIBLE}])"
_PATH = r"(?:[\w/?#@!$&*+,;=%:~.-]|\([\w.,-]{0,99}\))*"
ADDRESS = (
    rf"(?i:[a-z]{{3,6}}://|www\.){_PATH}{_ADDRESS_END}"
    rf"|[\w][\w.+-]{{0,63}}@(?:[\w-]{{1,63}}\.){{1,6}}\w{{2,24}}{_ADDRESS_END}"
    r"|(?:[\w][\w-]{0,62}\.){0,4}[\w][\w-]{2,62}\.(?:com|org|net|edu|gov|info|[a-z]{2})"
    rf"(?:/{_PATH})?(?!\w){_ADDRESS_END}"
)
_PLAIN_ATOM = rf"(?:(?=[\p{{L}}--[{_UNSPACED}]]){GRAPHEME})+|(?:(?=\d){GRAPHEME})+|{GRAPHEME}"
_ATOM_OR_ADDRESS = f"{ADDRESS}|{_PLAIN_ATOM}"
_MAY_CONTAIN_ADDRESS = re.compile(r"\w\.\w\w(?<!\.\d\d)|[^\W\d]\.\d\d|:/")
# The standard library is several times faster, and suffices where a character is a grapheme.
_LATIN_ATOM = re.compile(r"[A-Za-zÀ-ÖØ-öø-ÿ]+|[0-9]+|.")
MIN_REGULAR_LENGTH = 5
REGULAR_WORD = re.compile(f"[A-Za-zÀ-ÖØ-öø-ÿ][a-zß-öø-ÿ]{{{MIN_REGULAR_LENGTH - 1},}}")
"""Most new words: normalized, in lower case or capitalized, and in the longest length class."""
_BEYOND_LATIN = re.compile("[^!-~À-ÿ«»§°\u2010-\u2027€]")


@cache
def compile_lazily(pattern: str) -> regex.Pattern[str]:
    """Compile `pattern` on first use: `regex` takes milliseconds for one that few texts need."""
    return regex.compile(pattern, regex.VERSION1)


def skip_gap(text: str, position: int = 0) -> int:
    """Return the index of the first visible character from `position` on, or `len(text)`."""
    match = _VISIBLE.search(text, position)
    return match.start() if match else len(text)


def split_at_gaps(text: str, at_wide_stops: bool = True) -> list[str]:
    """Return chunks and gaps in alternation. The first and last items are chunks, or empty."""
    if at_wide_stops and _WIDE_STOP.search(text):
        return compile_lazily(_GAP_OR_WIDE_STOP).split(text)
    return GAP.split(text)


def split_chunks(text: str) -> tuple[str, list[str], list[str]]:
    """Return the leading gap of `text`, its chunks, and the gap after each chunk."""
    start = skip_gap(text)
    parts = split_at_gaps(text[start:])
    if parts[-1]:
        parts.append("")
    else:
        parts.pop()
    return text[:start], parts[::2], parts[1::2]


def split_atoms(chunk: str) -> list[str]:
    """Return the atoms of `chunk`."""
    if ("." in chunk or ":" in chunk) and _MAY_CONTAIN_ADDRESS.search(chunk):
        return compile_lazily(_ATOM_OR_ADDRESS).findall(chunk)
    if _BEYOND_LATIN.search(chunk):
        return compile_lazily(_PLAIN_ATOM).findall(chunk)
    return _LATIN_ATOM.findall(chunk)


def count_lines(text: str) -> int:
    """Return the number of line breaks in `text`: LF, CRLF and CR."""
    lone_return_count = text.count("\r") - text.count("\r\n") if "\r" in text else 0
    return text.count("\n") + lone_return_count
