"""The options of a parse."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, TypedDict, get_args

from treestill.corpus.sentence import COLUMNS
from treestill.errors import TreestillError

InputKind = Literal["text", "paragraphs", "lines", "tokens", "markdown", "conllu"]
INPUT_KINDS: tuple[InputKind, ...] = get_args(InputKind)


class ParseOptionArguments(TypedDict, total=False):
    """The keyword arguments of `ParseOptions`."""

    input: InputKind
    keep: str | Collection[str]
    confidence: bool
    offsets: bool
    plain_lemmas: bool
    join_particles: bool
    soft_targets: bool


@dataclass(frozen=True)
class ParseOptions:
    """How to read the input and what to add to the output. See `Parser.__call__`."""

    input: InputKind = "text"
    keep: str | Collection[str] = ()
    confidence: bool = False
    offsets: bool = False
    plain_lemmas: bool = False
    join_particles: bool = False
    soft_targets: bool = False

    def __post_init__(self) -> None:
        if self.input not in INPUT_KINDS:
            raise TreestillError(
                f"`input` is {self.input!r}; expected one of {', '.join(INPUT_KINDS)}", "input"
            )
        if self.offsets and self.input == "conllu":
            raise TreestillError("`offsets` index a text, but the input is CoNLL-U", "offsets")
        names = self.keep.replace(",", " ").split() if isinstance(self.keep, str) else self.keep
        keep = frozenset(map(str.lower, names))
        if keep and (unknown := keep - {*COLUMNS, "all"}):
            raise TreestillError(
                f"`keep` has {min(unknown)!r}; expected all or any of {', '.join(COLUMNS)}", "keep"
            )
        if keep and self.input != "conllu":
            raise TreestillError(
                "`keep` needs annotation to keep: set `input='conllu'`", ("keep", "input")
            )
        object.__setattr__(self, "keep", frozenset(COLUMNS) if "all" in keep else keep)
