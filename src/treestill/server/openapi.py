"""The OpenAPI description of the server."""

from typing import Literal, TypedDict

from pydantic import BaseModel, ConfigDict, TypeAdapter

from treestill import __version__
from treestill.server.forms import MULTIPART, URL_ENCODED
from treestill.server.json_api import ParseRequest, ParseResponse

_ERRORS = {
    "400": "An invalid parameter or input, or a request over the size limit.",
    "403": "A browser sent the request for a page whose origin is not allowed.",
    "408": "The request body did not arrive in time.",
    "503": "The server is busy. Retry after the seconds in Retry-After.",
}


class HealthResponse(TypedDict):
    """The server's version, and the full names of its models."""

    status: Literal["ok"]
    version: str
    models: list[str]


class ModelsResponse(TypedDict):
    """The steps that each model can run."""

    models: dict[str, list[str]]
    default_model: str


class ProcessRequest(BaseModel):
    """The parameters of UDPipe's API. They may also be in the query string."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    data: str
    """The input. It is converted to Unicode NFC."""
    model: str | None = None
    """A model name or alias."""
    tokenizer: str | None = None
    """If present, `data` is raw text. Options: `presegmented;ranges;normalized_spaces`."""
    input: str = "conllu"
    """Without `tokenizer`: `conllu`, `horizontal`, `vertical` or `generic_tokenizer`."""
    tagger: str | None = None
    """If present, LEMMA, UPOS, XPOS and FEATS are predicted."""
    parser: str | None = None
    """If present, HEAD and DEPREL are predicted."""
    output: str = "conllu"
    """`conllu`, `horizontal`, `vertical`, `plaintext` or `matxin`."""


class ProcessResponse(TypedDict):
    """The model's full name, and the whole output as one string."""

    model: str
    acknowledgements: list[str]
    result: str


def build_openapi_document() -> dict[str, object]:
    """Return the OpenAPI 3.1 document, with schemas generated from the types that the API uses."""
    types: list[type] = [
        ParseRequest,
        ParseResponse,
        ProcessRequest,
        ProcessResponse,
        ModelsResponse,
        HealthResponse,
    ]
    _, definitions = TypeAdapter.json_schemas(
        [(schema, "validation", TypeAdapter(schema)) for schema in types],
        ref_template="#/components/schemas/{model}",
    )
    parse = _describe_operation("parse", "Parse texts into JSON documents.", ParseResponse)
    process = _describe_operation("process", "Annotate data as UDPipe does.", ProcessResponse)
    models = _describe_operation("listModels", "List the models, as UDPipe does.", ModelsResponse)
    health = _describe_operation("getHealth", "Check that the server runs.", HealthResponse)
    return {
        "openapi": "3.1.0",
        "info": {"title": "treestill", "version": __version__},
        "paths": {
            "/parse": {"post": parse | _describe_body(ParseRequest, "application/json")},
            "/process": {"post": process | _describe_body(ProcessRequest, URL_ENCODED, MULTIPART)},
            "/models": {"get": models},
            "/health": {"get": health},
        },
        "components": {"schemas": definitions["$defs"]},
    }


def _describe_content(schema: type, *media_types: str) -> dict[str, object]:
    reference = {"$ref": f"#/components/schemas/{schema.__name__}"}
    return {media_type: {"schema": reference} for media_type in media_types}


def _describe_body(schema: type, *media_types: str) -> dict[str, object]:
    return {"requestBody": {"required": True, "content": _describe_content(schema, *media_types)}}


def _describe_operation(identifier: str, summary: str, response: type) -> dict[str, object]:
    success = {
        "description": "Success.",
        "content": _describe_content(response, "application/json"),
    }
    plain_text = {"text/plain": {"schema": {"type": "string"}}}
    errors = {
        status: {"description": description, "content": plain_text}
        for status, description in _ERRORS.items()
    }
    return {"operationId": identifier, "summary": summary, "responses": {"200": success, **errors}}
