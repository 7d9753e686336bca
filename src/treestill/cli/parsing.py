"""The commands `parse` and `convert`."""

from typing import Annotated

import treestill
from treestill.cli.options import (
    MODEL_HELP,
    Abbreviations,
    Device,
    Encoding,
    EscapeFormulas,
    IdField,
    Input,
    Output,
    Ray,
    TextField,
    TextInput,
    Workers,
    read_abbreviations,
)
from treestill.cli.process import defer_deallocation
from treestill.cli.signatures import Argument, Option
from treestill.execution.options import CorpusOptions, OutputFormat
from treestill.io.streams import STANDARD_STREAM
from treestill.io.validation import check_paths

Files = Annotated[
    list[str] | None, Argument(metavar="[FILE|DIRECTORY]...", help="[default: stdin]")
]
Confidence = Annotated[bool, Option("--confidence", help="Add Confidence to MISC.")]
PlainLemmas = Annotated[
    bool, Option("--plain-lemmas", help="Leave out the _ between a compound's parts.")
]
JoinParticles = Annotated[
    bool, Option("--join-particles", help="Join a separated particle to its verb's lemma.")
]


def parse(
    model: Annotated[str, Option("--model", "-m", metavar="MODEL", help=MODEL_HELP)],
    files: Files = None,
    output: Output = STANDARD_STREAM,
    input: Input = None,
    text_field: TextField = "text",
    id_field: IdField = None,
    text_input: TextInput = "text",
    format: Annotated[
        OutputFormat | None, Option(help="[default: by the output's suffix, else conllu]")
    ] = None,
    escape_formulas: EscapeFormulas = True,
    workers: Workers = None,
    keep: Annotated[
        str, Option(metavar="COLUMNS", help="Keep annotated cells: all, or as in upos,head.")
    ] = "",
    confidence: Confidence = False,
    offsets: Annotated[bool, Option("--offsets", help="Add TokenRange to MISC.")] = False,
    plain_lemmas: PlainLemmas = False,
    join_particles: JoinParticles = False,
    abbreviations: Abbreviations = None,
    encoding: Encoding = "utf-8",
    device: Device = "cpu",
    ray: Ray = None,
) -> None:
    """Parse text, documents or CoNLL-U into CoNLL-U or a table.

    With --ray, -o names a directory of shards.
    """
    paths = files or [STANDARD_STREAM]
    if abbreviations == STANDARD_STREAM and STANDARD_STREAM in paths:
        check_paths([abbreviations, STANDARD_STREAM])
    check_paths([abbreviations], [None if ray else output])
    options = CorpusOptions(
        input=input,
        encoding=encoding,
        text_field=text_field,
        id_field=id_field,
        text_input=text_input,
        keep=keep,
        confidence=confidence,
        offsets=offsets,
        plain_lemmas=plain_lemmas,
        join_particles=join_particles,
    )
    parser = treestill.load(model, read_abbreviations(abbreviations), "cpu" if ray else device)
    if ray:
        treestill.parse_on_cluster(
            parser,
            paths,
            output,
            ray,
            format=format,
            workers=workers,
            device=device,
            escape_formulas=escape_formulas,
            **options,
        )
    else:
        treestill.parse_files(
            parser,
            paths,
            output,
            format=format,
            workers=workers,
            escape_formulas=escape_formulas,
            **options,
        )
    defer_deallocation(parser)


def convert(
    files: Files = None,
    output: Output = STANDARD_STREAM,
    format: Annotated[
        OutputFormat | None, Option(help="[default: by the output's suffix, else csv]")
    ] = None,
    offsets: Annotated[
        bool, Option("--offsets", help="Add the columns start and end, from TokenRange.")
    ] = False,
    confidence: Annotated[
        bool, Option("--confidence", help="Add the column confidence, from Confidence.")
    ] = False,
    escape_formulas: EscapeFormulas = True,
    encoding: Encoding = "utf-8",
    workers: Workers = None,
) -> None:
    """Convert CoNLL-U into a table with a row for each word."""
    treestill.convert(
        files or [STANDARD_STREAM],
        output,
        format=format,
        offsets=offsets,
        confidence=confidence,
        escape_formulas=escape_formulas,
        encoding=encoding,
        workers=workers,
    )
