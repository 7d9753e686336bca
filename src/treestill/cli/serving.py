"""The command `serve`."""

from typing import Annotated

from treestill.cli.options import Abbreviations, read_abbreviations
from treestill.cli.signatures import Option
from treestill.errors import require_extra


def serve(
    model: Annotated[
        list[str], Option("--model", "-m", metavar="MODEL...", help="The first is the default.")
    ],
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="0 selects a free port.")
    ] = 8001,
    workers: Annotated[
        int, Option(min=1, metavar="N", help="Server processes, each with a copy of the models.")
    ] = 1,
    max_request_size: Annotated[
        int, Option(min=1, metavar="BYTES", help="The size limit of one request.")
    ] = 4 * 1024 * 1024,
    allow_origins: Annotated[
        list[str] | None,
        Option(
            "--allow-origin",
            metavar="ORIGIN",
            help="Let web pages of this origin call the server; * for all. Repeatable.",
        ),
    ] = None,
    abbreviations: Abbreviations = None,
) -> None:
    """Serve UDPipe's REST API, a JSON API, and a page to try the models on."""
    with require_extra("serve"):
        from treestill.server import app

    app.serve(
        model,
        host,
        port,
        max_request_size,
        read_abbreviations(abbreviations),
        workers=workers,
        allow_origins=allow_origins or (),
    )
