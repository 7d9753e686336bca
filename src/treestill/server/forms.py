"""Reading the parameters of a query string and a form body, as strict UTF-8.

Starlette's `Request.form` reads unescaped UTF-8 as Latin-1 and replaces invalid bytes, which would
change the user's text without an error. This module uses the same parser without its decoding.
"""

import logging
from io import BytesIO
from urllib.parse import parse_qsl

from python_multipart import FormParser
from python_multipart.multipart import Field, File, parse_options_header

from treestill.errors import TreestillError

URL_ENCODED = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

_MAX_FIELD_COUNT = 100

# The library logs each malformed body, with parts of it, besides raising an error.
logging.getLogger("python_multipart").addHandler(logging.NullHandler())


def parse_parameters(query: bytes, content_type: str, body: bytes) -> dict[str, str]:
    """Return the parameters of `query` and `body`. The body takes precedence.

    A key without a value is present, with the empty string as its value.
    """
    try:
        parameters = _parse_url_encoded(query)
        if body and content_type.lower().startswith(MULTIPART):
            return parameters | _parse_multipart(content_type, body)
        return parameters | _parse_url_encoded(body)
    except UnicodeDecodeError:
        raise TreestillError("the request is not valid UTF-8") from None
    except ValueError as error:
        raise TreestillError(f"invalid form data: {error!s:.200}") from None


def _parse_url_encoded(data: bytes) -> dict[str, str]:
    if not data:
        return {}
    pairs = parse_qsl(
        data.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MAX_FIELD_COUNT
    )
    return dict(pairs)


def _parse_multipart(content_type: str, body: bytes) -> dict[str, str]:
    parts: list[tuple[bytes | None, bytes | None]] = []
    is_complete = False

    def add_part(part: Field | File) -> None:
        if len(parts) == _MAX_FIELD_COUNT:
            raise ValueError(f"more than {_MAX_FIELD_COUNT} parts")
        if isinstance(part, Field):
            parts.append((part.field_name, part.value))
        else:
            assert isinstance(part.file_object, BytesIO)
            parts.append((part.field_name, part.file_object.getvalue()))

    def mark_complete() -> None:
        nonlocal is_complete
        is_complete = True

    parser = FormParser(
        MULTIPART,
        on_field=add_part,
        on_file=add_part,
        on_end=mark_complete,
        boundary=parse_options_header(content_type)[1].get(b"boundary"),
        config={"MAX_MEMORY_FILE_SIZE": len(body), "UPLOAD_ERROR_ON_BAD_CTE": True},
    )
    parser.write(body)
    parser.finalize()
    if not is_complete:
        raise ValueError("the closing multipart boundary is missing")
    return {(name or b"").decode(): (value or b"").decode() for name, value in parts}
