r"""UDPipe's dialect of the `Spaces…` attributes in MISC, which has no `\uXXXX` escape."""

import re

from treestill.corpus.misc import parse_spacing

_ESCAPE = re.compile(r"\\(?:u([0-9A-Fa-f]{4})|.)")


def expand_unicode_escapes(misc: str) -> str:
    r"""Return a MISC cell from the tokenizer with each `\uXXXX` replaced by its character."""
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else escape[0], misc)


def restore_token_text(form: str, misc: str) -> str:
    r"""Return a token with its original spacing. As in UDPipe, `\uXXXX` is literal text."""
    literal = _ESCAPE.sub(lambda escape: "\\" + escape[0] if escape[1] else escape[0], misc)
    return "".join(parse_spacing(form, literal))
