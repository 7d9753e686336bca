"""The pipeline component: batching, error handling and serialization."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import cast, get_args

from spacy.language import Language
from spacy.tokens import Doc

from treestill.errors import TreestillError
from treestill.io.streams import StrPath
from treestill.runtime.model import copy_model
from treestill.runtime.options import ParseOptions
from treestill.runtime.parser import Parser, load
from treestill.spacy_plugin.alignment import DocBatch, align_parse, align_to_given_tokens
from treestill.spacy_plugin.annotation import annotate_docs
from treestill.spacy_plugin.extensions import install_noun_chunks, register_extensions
from treestill.tokenizer.tokenizer import TextKind

ErrorHandler = Callable[[str, "Component", list[Doc], Exception], object]

_MAX_BATCH_TOKENS = 50_000
_MODEL_DIRECTORY = "model"
_STATE_FILE = "cfg"


def build_options(
    input: str, plain_lemmas: bool, join_particles: bool, confidence: bool
) -> ParseOptions:
    """Validate the component's settings. A `Doc` holds plain text, so `input` is a text kind."""
    if input not in (kinds := get_args(TextKind)):
        raise TreestillError(f"`input` is {input!r}; expected one of {', '.join(kinds)}")
    return ParseOptions(
        input=cast(TextKind, input),
        plain_lemmas=plain_lemmas,
        join_particles=join_particles,
        confidence=confidence,
    )


class Component:
    """Sets sentences, lemmas, tags, morphology, heads and relations.

    A `Doc` whose tokens stay the same is annotated in place. For any other, the result is a new
    `Doc` with the same text, and with the earlier components' annotation.
    """

    def __init__(
        self,
        nlp: Language,
        name: str,
        model: StrPath,
        abbreviations: Sequence[str],
        options: ParseOptions,
        keep_tokens: bool,
    ) -> None:
        self.name = name
        self.model = model
        self.abbreviations = abbreviations
        self.options = options
        self.keep_tokens = keep_tokens
        self.error_handler = cast(ErrorHandler, nlp.default_error_handler)
        register_extensions()
        install_noun_chunks(nlp.vocab)
        # `spacy.load` passes the saved metadata, and calls `from_disk` after this. The directory
        # that `model` names need not exist then. In all other cases, report a bad model now.
        if name not in nlp._meta.get("components", ()):
            self.parser = load(model, abbreviations)

    @cached_property
    def parser(self) -> Parser:
        """The parser, loaded on first use unless the constructor or `from_disk` has set it."""
        return load(self.model, self.abbreviations)

    def __call__(self, doc: Doc) -> Doc:
        """Annotate one `Doc`."""
        return self._annotate([doc])[0]

    def pipe(self, docs: Iterable[Doc], batch_size: int = 1000) -> Iterator[Doc]:
        """Annotate `docs` in batches. Each `Doc` that fails goes to the error handler, alone."""
        for batch in _iter_batches(docs, batch_size):
            try:
                annotated: Iterable[Doc] = self._annotate(batch)
            except Exception:
                annotated = self._annotate_separately(batch)
            yield from annotated

    def get_error_handler(self) -> ErrorHandler:
        """Return the function that handles a failing `Doc`."""
        return self.error_handler

    def set_error_handler(self, error_handler: ErrorHandler) -> None:
        """Set the function that handles a failing `Doc`; see `Language.set_error_handler`."""
        self.error_handler = error_handler

    def to_disk(self, path: StrPath, *, exclude: Iterable[str] = ()) -> None:
        """Save the model in `path` if it is a directory. An installed one is saved by name."""
        directory, source = Path(path), self.parser.model.directory
        directory.mkdir(parents=True, exist_ok=True)
        target = (directory / _MODEL_DIRECTORY).resolve()
        has_model = source == Path(self.model).resolve()
        if source and has_model and source != target:
            copy_model(source, target)
        (directory / _STATE_FILE).write_text(json.dumps({"has_model": has_model}))

    def from_disk(self, path: StrPath, *, exclude: Iterable[str] = ()) -> Component:
        """Load the model that `to_disk` saved in `path`, or else the configured one."""
        state_file = Path(path, _STATE_FILE)
        if state_file.exists() and json.loads(state_file.read_bytes())["has_model"]:
            self.model = Path(path, _MODEL_DIRECTORY).resolve()
        self.parser = load(self.model, self.abbreviations)
        return self

    def _annotate(self, docs: Sequence[Doc]) -> list[Doc]:
        batch = DocBatch(docs)
        align = align_to_given_tokens if self.keep_tokens else align_parse
        return annotate_docs(
            batch, align(self.parser, batch, self.options), self.parser.model.columns
        )

    def _annotate_separately(self, docs: Sequence[Doc]) -> Iterator[Doc]:
        for doc in docs:
            try:
                annotated = self(doc)
            except Exception as error:
                self.error_handler(self.name, self, [doc], error)
            else:
                yield annotated


def _iter_batches(docs: Iterable[Doc], batch_size: int) -> Iterator[list[Doc]]:
    batch: list[Doc] = []
    token_count = 0
    for doc in docs:
        batch.append(doc)
        token_count += len(doc)
        if len(batch) >= batch_size or token_count >= _MAX_BATCH_TOKENS:
            yield batch
            batch, token_count = [], 0
    if batch:
        yield batch
