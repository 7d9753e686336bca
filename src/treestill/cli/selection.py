"""The command `select`."""

from typing import Annotated

import treestill
from treestill.cli.options import (
    MODEL_HELP,
    Abbreviations,
    Encoding,
    IdField,
    Input,
    Output,
    TextField,
    TextInput,
    Workers,
    read_abbreviations,
)
from treestill.cli.parsing import Files
from treestill.cli.signatures import Option
from treestill.io.streams import STANDARD_STREAM
from treestill.io.validation import check_paths


def select(
    model: Annotated[str, Option("--model", "-m", metavar="MODEL", help=MODEL_HELP)],
    words: Annotated[int, Option(min=1, metavar="N", help="The maximum number of words.")],
    files: Files = None,
    output: Output = STANDARD_STREAM,
    input: Input = None,
    text_field: TextField = "text",
    id_field: IdField = None,
    text_input: TextInput = "text",
    abbreviations: Abbreviations = None,
    encoding: Encoding = "utf-8",
    workers: Workers = None,
) -> None:
    """Write the parsed sentences that are most worth correcting, as CoNLL-U."""
    paths = files or [STANDARD_STREAM]
    if abbreviations == STANDARD_STREAM and STANDARD_STREAM in paths:
        check_paths([abbreviations, STANDARD_STREAM])
    check_paths([abbreviations], [output])
    treestill.select(
        paths,
        treestill.load(model, read_abbreviations(abbreviations)),
        words,
        output,
        workers=workers,
        input=input,
        encoding=encoding,
        text_field=text_field,
        id_field=id_field,
        text_input=text_input,
    )
