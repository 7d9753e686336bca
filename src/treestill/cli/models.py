"""The commands that describe and package models."""

import json
from collections.abc import Mapping
from typing import Annotated

import treestill
from treestill.cli.options import AsJson
from treestill.cli.signatures import Argument, Option
from treestill.io.atomic_writes import write_text
from treestill.io.streams import STANDARD_STREAM
from treestill.model_format.registry import list_models

_MODEL_HELP = "An installed model, or a model directory."


def info(
    model: Annotated[str, Argument(help=_MODEL_HELP)] = "",
    model_option: Annotated[
        str, Option("--model", "-m", metavar="MODEL", help="The same as the argument.")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Describe a model: columns, training data, scores and licence. By default, all installed."""
    if name := model or model_option:
        metadata = treestill.model_info(name)
    else:
        metadata = {name: treestill.model_info(name) for name in list_models()}
    text = json.dumps(metadata, indent=2) + "\n" if as_json else _format_outline(metadata)
    write_text(STANDARD_STREAM, text)


def package(
    model: Annotated[str, Argument(help=_MODEL_HELP)],
    output: Annotated[
        str, Option("--output", "-o", metavar="DIRECTORY", help="Where to write the wheel.")
    ],
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="The installed name. [default: the directory's]"),
    ] = None,
    version: Annotated[str, Option(metavar="N.N", help="The wheel's version.")] = "1.0",
) -> None:
    """Build a wheel of a model, and print its path. Once installed, -m NAME finds the model."""
    write_text(STANDARD_STREAM, f"{treestill.package(model, output, name=name, version=version)}\n")


def _format_outline(metadata: Mapping[str, object], indent: str = "") -> str:
    lines = []
    for name, value in metadata.items():
        if isinstance(value, dict):
            title = "scores (F1, on gold tokens)" if name == "scores" else name
            lines.append(f"{indent}{title}:\n{_format_outline(value, indent + '  ')}")
        elif value is not None:
            text = ", ".join(map(str, value)) if isinstance(value, list) else value
            lines.append(f"{indent}{name}: {text}\n")
    return "".join(lines)
