"""The command `search`."""

from typing import Annotated

import treestill
from treestill.cli.options import (
    Abbreviations,
    Encoding,
    EscapeFormulas,
    IdField,
    Input,
    Output,
    TextField,
    TextInput,
    Workers,
    read_abbreviations,
)
from treestill.cli.parsing import Confidence, Files, JoinParticles, PlainLemmas
from treestill.cli.signatures import Argument, Option
from treestill.errors import TreestillError
from treestill.io.streams import STANDARD_STREAM
from treestill.io.validation import check_paths
from treestill.query.formats import SearchFormat


def search(
    request: Annotated[
        str,
        Argument(help="A request in Grew's syntax, as in 'pattern { V -[obj]-> O }', or a file."),
    ],
    files: Files = None,
    model: Annotated[
        str | None,
        Option(
            "--model", "-m", metavar="MODEL", help="Parse the input, which otherwise is CoNLL-U."
        ),
    ] = None,
    count: Annotated[
        list[str] | None,
        Option(metavar="KEY,...", help="Count by keys such as V.lemma, meta.genre or S#V#O."),
    ] = None,
    output: Output = STANDARD_STREAM,
    format: Annotated[
        SearchFormat | None, Option(help="[default: by the output's suffix, else text]")
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Write only the first N matches or groups.")
    ] = None,
    escape_formulas: EscapeFormulas = True,
    input: Input = None,
    text_field: TextField = "text",
    id_field: IdField = None,
    text_input: TextInput = "text",
    confidence: Confidence = False,
    plain_lemmas: PlainLemmas = False,
    join_particles: JoinParticles = False,
    abbreviations: Abbreviations = None,
    encoding: Encoding = "utf-8",
    workers: Workers = None,
) -> None:
    """Find or count constructions in CoNLL-U or, with -m, in text."""
    if abbreviations and model is None:
        raise TreestillError("`abbreviations` requires `model`", ("abbreviations", "model"))
    check_paths([abbreviations], [output])
    result = treestill.search(
        request,
        files or STANDARD_STREAM,
        None if model is None else treestill.load(model, read_abbreviations(abbreviations)),
        workers=workers,
        input=input,
        encoding=encoding,
        text_field=text_field,
        id_field=id_field,
        text_input=text_input,
        confidence=confidence,
        plain_lemmas=plain_lemmas,
        join_particles=join_particles,
    )
    result.write(output, format=format, count=count, limit=limit, escape_formulas=escape_formulas)
