"""The path `/parse`: the Python API's texts and options in, its documents out, as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import Annotated, Literal, Self, TypedDict

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import to_json

from treestill.corpus.block import SentenceBlock
from treestill.corpus.sentence import MAX_WORDS, NO_HEAD, Sentence
from treestill.errors import TreestillError
from treestill.runtime.options import InputKind, ParseOptions
from treestill.runtime.reading import Text
from treestill.server.registry import ModelRegistry, ServedModel
from treestill.server.scheduler import JSON_HEADERS, STEP_CHARACTERS, Job, Output, Task

MAX_TEXT_CHARACTERS = 100_000
MAX_TEXT_COUNT = 10_000

_Words = Annotated[list[str], Field(max_length=MAX_WORDS, fail_fast=True)]
_Sentences = Annotated[list[_Words], Field(max_length=MAX_TEXT_CHARACTERS // 2, fail_fast=True)]
_Texts = Annotated[
    list[str | _Words | _Sentences], Field(max_length=MAX_TEXT_COUNT, fail_fast=True)
]
_KeptColumn = Literal["all", "lemma", "upos", "xpos", "feats", "head", "deprel"]


class ParseRequest(BaseModel):
    """One text or several, and the options of the Python API."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    text: str | _Words | _Sentences | None = None
    """A string, the words of one sentence, or the words of several."""
    texts: _Texts | None = None
    """Several texts, instead of `text`."""
    model: str | None = None
    """A model name or alias. The default is the server's first model."""
    input: InputKind = "text"
    """How a string is read."""
    keep: str | Annotated[list[_KeptColumn], Field(fail_fast=True)] = ""
    """The columns of CoNLL-U input whose cells stay, or `all`."""
    confidence: bool = False
    """Compute the probability that each word's head and relation are correct."""
    offsets: bool = False
    """Add `TokenRange` to `misc`. `start` and `end` don't depend on this."""
    plain_lemmas: bool = False
    """Leave out the `_` between the parts of a compound's lemma."""
    join_particles: bool = False
    """Join a separated verb particle to its verb's lemma."""

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if (self.text is None) == (self.texts is None):
            raise ValueError("expected exactly one of `text` and `texts`")
        return self


class ParsedWord(TypedDict):
    """A CoNLL-U row. `start` and `end` count code points in the text, and span the token."""

    id: int
    form: str
    lemma: str
    upos: str
    xpos: str
    feats: str
    head: int | None
    deprel: str
    deps: str
    misc: str
    start: int | None
    end: int | None
    confidence: float | None


class MultiwordToken(TypedDict):
    """A token that stands for the words with ids `first` to `last`."""

    first: int
    last: int
    form: str
    misc: str


class ParsedSentence(TypedDict):
    """A sentence, with its CoNLL-U comment lines."""

    text: str
    comments: list[str]
    words: list[ParsedWord]
    multiword_tokens: list[MultiwordToken]


class ParsedDocument(TypedDict):
    """The sentences of one text."""

    sentences: list[ParsedSentence]


class ParseResponse(TypedDict):
    """The model's full name, and a document for each text, in order."""

    model: str
    documents: list[ParsedDocument]


def build_parse_job(
    registry: ModelRegistry, query: bytes, content_type: str, body: bytes
) -> Job[Sequence[Text]]:
    """Validate a request to `/parse`."""
    if query:
        raise TreestillError("/parse takes no query parameters; put them in the JSON body")
    try:
        request = ParseRequest.model_validate_json(body)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        field = f"`{first['loc'][0]!s:.50}`" if first["loc"] else "request"
        raise TreestillError(f"invalid {field}: {first['msg']}") from None
    options = ParseOptions(**request.model_dump(exclude={"text", "texts", "model"}))
    texts: Sequence[Text] = request.texts or ([] if request.text is None else [request.text])
    sizes = list(map(_measure_text, texts))
    if (longest := max(sizes, default=0)) > MAX_TEXT_CHARACTERS:
        raise TreestillError(
            f"the text at index {sizes.index(longest)} has {longest:,} characters; the limit is "
            f"{MAX_TEXT_CHARACTERS:,}, so split it or use /process"
        )
    task = ParseTask(registry.get_model(request.model), options)
    return Job(task, texts, sum(sizes) + len(texts), JSON_HEADERS)


def _measure_text(text: Text) -> int:
    """Return the length of `text`, counting a separator after each word and sentence of a list."""
    return len(text) if isinstance(text, str) else sum(map(_measure_text, text)) + len(text)


@dataclass(frozen=True)
class ParseTask(Task[Sequence[Text]]):
    """Parses the texts of a request, and writes a `ParseResponse`."""

    model: ServedModel
    options: ParseOptions

    def run_batch(self, items: Sequence[Sequence[Text]]) -> list[Output]:
        """Return the response to each of `items`, which are annotated as one block."""
        documents = iter(self._encode_documents(list(chain.from_iterable(items))))
        return [
            Output(self._prefix + b",".join(islice(documents, len(texts))) + b"]}")
            for texts in items
        ]

    def iter_parts(self, item: Sequence[Text]) -> Iterator[Output]:
        """Yield the response to `item`, a group of texts at a time."""
        yield Output(self._prefix)
        start = size = 0
        for end, text in enumerate(item, 1):
            size += _measure_text(text) + 1
            if size >= STEP_CHARACTERS or end == len(item):
                separator = b"," if start else b""
                yield Output(separator + b",".join(self._encode_documents(item[start:end])))
                start, size = end, 0
        yield Output(b"]}")

    @cached_property
    def _prefix(self) -> bytes:
        """The response up to the first document."""
        return to_json(ParseResponse(model=self.model.name, documents=[])).removesuffix(b"]}")

    def _encode_documents(self, texts: Sequence[Text]) -> list[bytes]:
        block, boundaries = self.model.parser.parse_block(texts, self.options)
        sentences = _describe_sentences(block)
        return [
            to_json(ParsedDocument(sentences=sentences[start:end]))
            for start, end in pairwise(boundaries.tolist())
        ]


def _describe_sentences(block: SentenceBlock) -> list[ParsedSentence]:
    return [
        ParsedSentence(
            text=sentence.text,
            comments=sentence.comments,
            words=_describe_words(sentence),
            multiword_tokens=[
                MultiwordToken(first=token.first, last=token.last, form=token.form, misc=token.misc)
                for token in sentence.multiwords
            ],
        )
        for sentence in block.to_sentences()
    ]


def _describe_words(sentence: Sentence) -> list[ParsedWord]:
    confidences, offsets = sentence.confidences, sentence.offsets
    return [
        {
            "id": index + 1,
            "form": sentence.form[index],
            "lemma": sentence.lemma[index],
            "upos": sentence.upos[index],
            "xpos": sentence.xpos[index],
            "feats": sentence.feats[index],
            "head": None if head == NO_HEAD else head,
            "deprel": sentence.deprel[index],
            "deps": sentence.deps[index],
            "misc": sentence.misc[index],
            "start": offsets[index][0],
            "end": offsets[index][1],
            "confidence": confidences[index] if confidences else None,
        }
        for index, head in enumerate(sentence.head)
    ]
