"""The models that a server has loaded, and the names by which requests select them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from treestill.corpus.sentence import TAG_COLUMNS
from treestill.errors import TreestillError
from treestill.io.streams import StrPath
from treestill.model_format.registry import BUNDLED_DIRECTORY
from treestill.reporting.trees import replace_unprintable
from treestill.runtime.parser import Parser, load

STEP_COLUMNS = {"tagger": ("lemma", *TAG_COLUMNS), "parser": ("head", "deprel")}
"""The columns that each of UDPipe's annotation steps overwrites."""

# UDPipe's names for the languages and treebanks of the bundled models, the full name first.
_UDPIPE_NAMES = {
    "de": ("german-gsd-treestill", "de_gsd", "de", "deu", "ger"),
    "en": ("english-ewt-treestill", "en_ewt", "en", "eng"),
    "nl": ("dutch-alpino-treestill", "nl_alpino", "nl", "nld", "dut"),
    "sv": ("swedish-talbanken-treestill", "sv_talbanken", "sv", "swe"),
}
_UD_RELEASE_SUFFIX = re.compile(r"-ud(-[0-9.]+){0,2}$")
_MAX_NAME_LENGTH = 200


@dataclass(frozen=True, eq=False)
class ServedModel:
    """A parser and its full name."""

    name: str
    parser: Parser

    @cached_property
    def steps(self) -> list[str]:
        """The UDPipe steps that the model can run."""
        columns = set(self.parser.model.columns)
        steps = [step for step, written in STEP_COLUMNS.items() if columns.intersection(written)]
        return ["tokenizer", *steps]


class ModelRegistry:
    """Loaded models by name. As in UDPipe, each prefix that ends before a hyphen is an alias."""

    def __init__(self, models: Sequence[StrPath], abbreviations: Iterable[str] = ()) -> None:
        """Load `models`. The first is the default, and takes precedence for a shared alias."""
        if not models:
            raise TreestillError("`models` is empty; expected at least one model")
        self.models: dict[str, ServedModel] = {}
        self._aliases: dict[str, ServedModel] = {}
        for model in models:
            self._register(load(model, abbreviations))
        self.default = next(iter(self.models.values()))

    def get_model(self, name: str | None) -> ServedModel:
        """Return the model with the name or alias `name`, or the default model for None."""
        if name is None:
            return self.default
        alias = _UD_RELEASE_SUFFIX.sub("", name[:_MAX_NAME_LENGTH])
        if model := self.models.get(name) or self._aliases.get(alias):
            return model
        raise TreestillError(
            f"unknown model {name[:_MAX_NAME_LENGTH]!r}; expected one of {', '.join(self.models)}"
        )

    def _register(self, parser: Parser) -> None:
        names = _derive_names(parser)
        if names[0] in self.models:
            raise TreestillError(
                f"two models are called {names[0]!r}; expected distinct directory names"
            )
        model = self.models[names[0]] = ServedModel(names[0], parser)
        for name in names:
            for prefix in accumulate(name.split("-"), lambda start, part: f"{start}-{part}"):
                self._aliases.setdefault(prefix, model)


def _derive_names(parser: Parser) -> Sequence[str]:
    """Return the full name of a model, followed by its aliases."""
    directory = parser.model.directory
    assert directory
    if directory.parent == BUNDLED_DIRECTORY and directory.name in _UDPIPE_NAMES:
        return _UDPIPE_NAMES[directory.name]
    # Every training run stores its model in a directory called "model".
    name = f"{directory.parent.name}-model" if directory.name == "model" else directory.name
    language = parser.model.card.get("language")
    return [replace_unprintable(name), *([str(language)] if language else [])]
