"""Options that several commands share."""

from typing import Annotated

from treestill.cli.signatures import Argument, Option
from treestill.execution.options import FileInputKind, LayoutKind
from treestill.io.streams import read_text

Encoding = Annotated[str, Option(metavar="NAME", help="Encoding of the input files.")]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="Cores to use. [default: all]")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Treebank = Annotated[list[str], Argument(metavar="TRAIN...", help="CoNLL-U files to train on.")]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Parse on a Ray cluster: auto, HOST:PORT or local.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Output = Annotated[
    str,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="The output file. [default: stdout]",
        show_default=False,
    ),
]
Input = Annotated[
    FileInputKind | None,
    Option(
        metavar="KIND",
        help="text, paragraphs, lines, tokens, markdown, conllu, jsonl, csv or tsv. "
        "[default: by the file's suffix, else text]",
    ),
]
TextField = Annotated[
    str, Option(metavar="NAME", help="The field of JSON Lines, CSV or TSV that holds the text.")
]
IdField = Annotated[
    str | None, Option(metavar="NAME", help="The field that holds the document id. [default: id]")
]
TextInput = Annotated[
    LayoutKind,
    Option(
        metavar="KIND",
        help="How that field is read: text, paragraphs, lines, tokens or markdown.",
    ),
]
EscapeFormulas = Annotated[
    bool, Option(help="In CSV and TSV, put ' before a cell that a spreadsheet would evaluate.")
]
Abbreviations = Annotated[
    str | None, Option(metavar="FILE", help="Additional abbreviations, one a line, in UTF-8.")
]

MODEL_HELP = "A bundled model (de, en, nl, sv), an installed model, or a model directory."


def read_abbreviations(path: str | None) -> list[str]:
    """Return the abbreviations in the UTF-8 file at `path`, or none if `path` is None."""
    return "".join(read_text(path)).replace("\ufeff", " ").split() if path else []
