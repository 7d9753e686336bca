"""UDPipe's REST API: the paths `/models` and `/process`."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from treestill import __version__
from treestill.corpus.block import SentenceBlock, compute_boundaries
from treestill.errors import TreestillError
from treestill.reporting.trees import replace_unprintable
from treestill.runtime.options import ParseOptions
from treestill.server.forms import parse_parameters
from treestill.server.input_formats import (
    SOURCE_NAME,
    InputFormat,
    TextFormat,
    parse_option_names,
    select_input_format,
)
from treestill.server.output_formats import OutputFormat, select_output_format
from treestill.server.registry import STEP_COLUMNS, ModelRegistry, ServedModel
from treestill.server.scheduler import JSON_HEADERS, Job, Output, Task
from treestill.tokenizer.blocks import TextBlock

_ACKNOWLEDGEMENTS = ["https://universaldependencies.org/"]
_encode_json = json.JSONEncoder(ensure_ascii=False).encode


def describe_models(registry: ModelRegistry) -> dict[str, object]:
    """Return the response of `/models`."""
    steps = {name: model.steps for name, model in registry.models.items()}
    return {"models": steps, "default_model": registry.default.name}


def build_process_job(
    registry: ModelRegistry, query: bytes, content_type: str, body: bytes
) -> Job[str]:
    """Validate a request to `/process`."""
    parameters = parse_parameters(query, content_type, body)
    if "data" not in parameters:
        raise TreestillError("the parameter `data` is required")
    model = registry.get_model(parameters.get("model"))
    steps = tuple(step for step in STEP_COLUMNS if step in parameters)
    if missing_steps := [step for step in steps if step not in model.steps]:
        raise TreestillError(f"the model {model.name} has no {missing_steps[0]}")
    if "tokenizer" in parameters:
        input_format: InputFormat = TextFormat(
            model.parser, parse_option_names(parameters["tokenizer"])
        )
    else:
        input_format = select_input_format(model.parser, parameters.get("input", "conllu"))
    output = parameters.get("output", "conllu")
    task = ProcessTask(
        model, input_format, steps, select_output_format(output), has_header=output == "conllu"
    )
    data = unicodedata.normalize("NFC", parameters["data"])
    return Job(task, data, input_format.estimate_size(data), JSON_HEADERS)


class _ResultPart(NamedTuple):
    """A part of `result`, escaped for a JSON string."""

    body: bytes
    form_length: int
    sentence_count: int


@dataclass(frozen=True)
class ProcessTask(Task[str]):
    """Reads the parameter `data`, runs `steps` on it, and writes the JSON response.

    Attributes:
        has_header: Whether `result` starts with comments that name the generator and the model.
    """

    model: ServedModel
    input_format: InputFormat
    steps: tuple[str, ...]
    output_format: OutputFormat
    has_header: bool

    def run_batch(self, items: Sequence[str]) -> list[Output]:
        """Return the response to each of `items`, which are annotated as one block."""
        parts = self._process([TextBlock(data, SOURCE_NAME) for data in items], first_id=1)
        return [Output(self._prefix + part.body + self._suffix, part.form_length) for part in parts]

    def iter_parts(self, item: str) -> Iterator[Output]:
        """Yield the response to `item`, a block of sentences at a time."""
        yield Output(self._prefix)
        first_id = 1
        for piece in self.input_format.split(item):
            (part,) = self._process([piece], first_id)
            first_id += part.sentence_count
            yield Output(part.body, part.form_length)
        yield Output(self._suffix)

    @cached_property
    def _prefix(self) -> bytes:
        """The response up to the first sentence, which is inside the string `result`."""
        result = self.output_format.prefix
        if self.has_header:
            licence = replace_unprintable(str(self.model.parser.model.card.get("licence")))
            result = (
                f"# generator = treestill {__version__}\n"
                f"# udpipe_model = {self.model.name}\n"
                f"# udpipe_model_licence = {licence}\n"
            )
        content = {
            "model": self.model.name,
            "acknowledgements": _ACKNOWLEDGEMENTS,
            "result": result,
        }
        return _encode_json(content).removesuffix('"}').encode()

    @cached_property
    def _suffix(self) -> bytes:
        return _escape_json_string(self.output_format.suffix) + b'"}'

    def _process(self, pieces: Sequence[TextBlock], first_id: int) -> list[_ResultPart]:
        """Annotate and format `pieces`, numbering the sentences of each from `first_id`."""
        block, boundaries = self.input_format.read(pieces)
        first_sentences = boundaries[:-1].repeat(np.diff(boundaries))
        sentence_ids = (np.arange(len(block)) - first_sentences + first_id).tolist()
        self.input_format.add_comments(block, sentence_ids)
        if self.steps and block:
            self._annotate(block)
        form_offsets = compute_boundaries(block.form.map_to_array(len, np.intp))
        form_lengths = np.diff(form_offsets[block.boundaries[boundaries]]).tolist()
        texts = self.output_format.format_sentences(block, sentence_ids)
        return [
            _ResultPart(_escape_json_string("".join(texts[start:end])), form_length, end - start)
            for (start, end), form_length in zip(
                pairwise(boundaries.tolist()), form_lengths, strict=True
            )
        ]

    def _annotate(self, block: SentenceBlock) -> None:
        """Overwrite the columns of `steps`. The network always predicts all of them."""
        tagger_columns = STEP_COLUMNS["tagger"]
        # Only a new tree makes DEPS and confidences stale, so a tagger alone works on a copy.
        annotated = block if "parser" in self.steps else block.select(np.arange(len(block)))
        original_tags = [block.get_column(name) for name in tagger_columns]
        self.model.parser.annotate_block(annotated, ParseOptions())
        for name, original in zip(tagger_columns, original_tags, strict=True):
            setattr(block, name, annotated.get_column(name) if "tagger" in self.steps else original)


def _escape_json_string(text: str) -> bytes:
    return _encode_json(text)[1:-1].encode()
