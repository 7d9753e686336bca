"""The page at `/`: a form, the trees of its text, and downloads of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

from treestill.corpus.document import write_document_table
from treestill.errors import TreestillError
from treestill.reporting.pages import render_template
from treestill.server.forms import parse_parameters
from treestill.server.registry import ModelRegistry, ServedModel
from treestill.server.scheduler import Job, Output, Task

MAX_PAGE_CHARACTERS = 20_000

_HEADERS_BY_FORMAT = {
    "html": {"Content-Type": "text/html; charset=utf-8", "X-Frame-Options": "DENY"},
    "conllu": {
        "Content-Type": "text/plain; charset=utf-8",
        "Content-Disposition": 'attachment; filename="treestill.conllu"',
    },
    "csv": {
        "Content-Type": "text/csv; charset=utf-8",
        "Content-Disposition": 'attachment; filename="treestill.csv"',
    },
}


def build_page_job(
    registry: ModelRegistry, query: bytes, content_type: str, body: bytes
) -> Job[str]:
    """Validate a request to `/`."""
    parameters = parse_parameters(query, content_type, body)
    # A browser submits each line break of a text area as CRLF.
    text = parameters.get("data", "").replace("\r\n", "\n")
    if len(text) > MAX_PAGE_CHARACTERS:
        raise TreestillError(
            f"`data` has {len(text):,} characters; the limit of this page is "
            f"{MAX_PAGE_CHARACTERS:,}, so use /process"
        )
    format = parameters.get("format", "html")
    if format not in _HEADERS_BY_FORMAT:
        expected = ", ".join(_HEADERS_BY_FORMAT)
        raise TreestillError(f"`format` is {format!r:.50}; expected one of {expected}")
    task = PageTask(registry, registry.get_model(parameters.get("model")), format)
    return Job(task, text, len(text), _HEADERS_BY_FORMAT[format])


@dataclass(frozen=True)
class PageTask(Task[str]):
    """Parses the form's text, and writes the page or a download."""

    registry: ModelRegistry
    model: ServedModel
    format: str

    def iter_parts(self, item: str) -> Iterator[Output]:
        """Yield the response to the text `item`, in one part."""
        document = self.model.parser(item)
        if self.format == "conllu":
            yield Output(document.to_conllu().encode())
        elif self.format == "csv":
            stream = BytesIO()
            write_document_table([document], stream, format="csv")
            yield Output(stream.getvalue())
        else:
            page = render_template(
                "demo.html",
                title="treestill",
                text=item,
                max_length=MAX_PAGE_CHARACTERS,
                model_names=list(self.registry.models),
                selected_name=self.model.name,
                sentences=document.sentences,
            )
            yield Output("".join(page).encode())
