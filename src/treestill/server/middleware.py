"""ASGI middleware: path normalization, and refusing requests from foreign web pages."""

from collections.abc import Collection, Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from treestill.errors import TreestillError

_DEFAULT_PORT_SUFFIXES = {"http": ":80", "https": ":443"}


class NormalizePathMiddleware:
    """Routes `//process` and `/process/` as `/process`: clients join base URLs that end in `/`."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request on with a normalized path."""
        if scope["type"] == "http":
            scope["path"] = "/" + scope["path"].strip("/")
        await self.app(scope, receive, send)


class OriginGuardMiddleware:
    """Answers 403 to a request that a browser sends for a page of another origin.

    CORS alone only hides the response: a browser sends forms and GET requests without a preflight.
    """

    def __init__(self, app: ASGIApp, allowed_origins: Collection[str], is_loopback: bool) -> None:
        """Guard `app`. If `is_loopback`, also refuse pages that rebind their DNS name to it."""
        self.app = app
        self.allowed_origins = allowed_origins
        self.is_loopback = is_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuse the request or pass it on."""
        if scope["type"] != "http" or self._is_allowed(scope):
            await self.app(scope, receive, send)
            return
        message = "requests from pages of this origin are refused; see the allow-origin option\n"
        await PlainTextResponse(message, 403, {"Connection": "close"})(scope, receive, send)

    def _is_allowed(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        origin = headers.get("origin")
        if "*" in self.allowed_origins or origin in self.allowed_origins:
            return True
        # Browsers send this header to HTTPS and localhost addresses only.
        if site := headers.get("sec-fetch-site"):
            is_plain_link = scope["method"] == "GET" and not scope["query_string"]
            is_navigation = is_plain_link and headers.get("sec-fetch-mode") == "navigate"
            return site in ("same-origin", "none") or is_navigation
        host = headers.get("host", "")
        if origin is not None and origin.partition("://")[2] != host:
            return False
        is_browser = origin is not None or headers.get("user-agent", "").startswith("Mozilla/")
        if is_browser and self.is_loopback:
            return _is_loopback_host(host) or f"http://{host}" in self.allowed_origins
        return True


def _is_loopback_host(host: str) -> bool:
    """Return whether a Host header names this machine in a way that DNS can't change."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False


def normalize_origins(origins: Iterable[str]) -> list[str]:
    """Return `origins` as browsers spell them in the Origin header.

    Raises:
        TreestillError: If one is neither `*` nor of the form `SCHEME://HOST[:PORT]`.
    """
    normalized = []
    for origin in [origins] if isinstance(origins, str) else origins:
        scheme, _, host = origin.lower().removesuffix("/").partition("://")
        if origin == "*":
            normalized.append(origin)
        elif scheme and host and not set(host).intersection("/*?#@, "):
            host = host.removesuffix(_DEFAULT_PORT_SUFFIXES.get(scheme, ""))
            normalized.append(f"{scheme}://{host}")
        else:
            raise TreestillError(
                f"`allow_origins` has {origin!r}; expected * or SCHEME://HOST[:PORT]",
                parameter="allow_origins",
            )
    return normalized
