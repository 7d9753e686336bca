"""The tokens of a request, read on demand because their syntax depends on the context."""

import re
import unicodedata

import regex

from treestill.errors import TreestillError

_COMMENT = r"%[^\r\n]*|/\*.*?\*/"
_STRING_BODY = r'(?:\\.|[^"\\])*+'
_PCRE_BODY = r"(?:\\.|[^/\\\n])++"

_SPACE = re.compile(rf"(?:[\s\ufeff]+|{_COMMENT})*+", re.DOTALL)
_STRING = re.compile(rf'"({_STRING_BODY})"', re.DOTALL)
_STR_REGEX = re.compile(rf're"({_STRING_BODY})"', re.DOTALL)
_PCRE = re.compile(rf"/({_PCRE_BODY})/(i?)")
_CLAUSE = re.compile(
    rf'(?:"{_STRING_BODY}"|{_COMMENT}|(?<=[=>\[|^])\s*+/{_PCRE_BODY}/|[^;}}])*+', re.DOTALL
)
_STRING_ESCAPE = re.compile(r'\\(["\\])')
_STR_REGEX_PART = re.compile(r"\[(\^?)(.[^\]]*)\]|\\.|.", re.DOTALL)
_NEXT_TOKEN = re.compile(r"\w{1,20}|.")


class Scanner:
    """A position in the text of a request. White space and comments are always skipped."""

    def __init__(self, text: str, source: str) -> None:
        self.text = unicodedata.normalize("NFC", text)
        self.source = source
        self.move_to(0)

    def move_to(self, offset: int) -> None:
        """Move to the first token at or after `offset`."""
        space = _SPACE.match(self.text, offset)
        self.offset = space.end() if space else offset

    @property
    def is_at_end(self) -> bool:
        """Whether no token is left."""
        return self.offset == len(self.text)

    def accept(self, *symbols: str) -> str | None:
        """Consume and return the first of `symbols` that comes next, if any."""
        for symbol in symbols:
            if self.text.startswith(symbol, self.offset):
                self.move_to(self.offset + len(symbol))
                return symbol
        return None

    def expect(self, *symbols: str) -> str:
        """Consume and return the first of `symbols` that comes next, or raise a syntax error."""
        if symbol := self.accept(*symbols):
            return symbol
        raise self.build_syntax_error(" or ".join(map(repr, symbols)))

    def accept_token(self, token: re.Pattern[str]) -> re.Match[str] | None:
        """Consume the next token if it matches the expression `token`."""
        if match := token.match(self.text, self.offset):
            self.move_to(match.end())
        return match

    def expect_token(self, token: re.Pattern[str], description: str) -> str:
        """Consume and return a `token`, or raise a syntax error that names `description`."""
        if match := self.accept_token(token):
            return match[0]
        raise self.build_syntax_error(description)

    def skip_clause(self) -> None:
        """Move to the `;` or `}` that ends the current clause."""
        self.accept_token(_CLAUSE)

    def accept_string(self) -> str | None:
        """Consume a string in double quotes, if one comes next, and return its value."""
        if match := self.accept_token(_STRING):
            return _STRING_ESCAPE.sub(r"\1", match[1])
        if self.text.startswith(('"', 're"'), self.offset):
            raise self.build_error("this string has no closing quote")
        return None

    def accept_regex(self) -> regex.Pattern[str] | None:
        """Consume and compile `re"..."`, `/.../` or `/.../i`, if one comes next."""
        start = self.offset
        try:
            if match := self.accept_token(_PCRE):
                return regex.compile(match[1], regex.IGNORECASE if match[2] else 0)
            if match := self.accept_token(_STR_REGEX):
                return regex.compile(_translate_str_regex(_STRING_ESCAPE.sub(r"\1", match[1])))
        except (regex.error, RecursionError) as error:
            raise self.build_error(f"invalid regular expression: {error}", start) from None
        return None

    def build_error(self, cause: str, offset: int | None = None) -> TreestillError:
        """Return an error with the line and column of `offset`, by default of the next token."""
        lines = re.split(r"\r\n?|\n", self.text[: self.offset if offset is None else offset])
        return TreestillError(f"{self.source}:{len(lines)}:{len(lines[-1]) + 1}: {cause}")

    def build_syntax_error(self, expected: str) -> TreestillError:
        """Return an error that names what is `expected` and the next token."""
        token = _NEXT_TOKEN.match(self.text, self.offset)
        actual = repr(token[0]) if token else "the end of the text"
        return self.build_error(f"expected {expected}, found {actual}")


def _translate_str_regex(source: str) -> str:
    """Translate from the syntax of OCaml's `Str` module, which Grew uses for `re"..."`.

    What is a literal there and an operator in PCRE is rejected: either reading would silently
    give some users the wrong matches.
    """
    parts = []
    for match in _STR_REGEX_PART.finditer(source):
        part = match[0]
        if match[2]:
            members = re.sub(r"[\\\[\]]", r"\\\g<0>", match[2])
            parts.append(f"[{match[1]}{members}]")
        elif part in (r"\|", r"\(", r"\)"):
            parts.append(part[1])
        elif part in ("|", "(", ")", "{", "}"):
            raise regex.error(
                f'{part} is no operator in re"..."; write /.../ for the usual syntax, '
                f"or [{part}] for the character itself"
            )
        elif re.fullmatch(r"\\[ac-zA-Z{}]", part):
            raise regex.error(f'{part} is no operator in re"..."; write /.../ for the usual syntax')
        else:
            parts.append(part)
    return "".join(parts)
