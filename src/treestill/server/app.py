"""The Starlette application, and running it on uvicorn."""

import gc
import logging
import socket
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from ipaddress import ip_address

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from uvicorn.supervisors import Multiprocess

from treestill import __version__
from treestill.errors import TreestillError
from treestill.io.streams import StrPath
from treestill.server.endpoint import BILLING_HEADER, Capacity, JobEndpoint
from treestill.server.forms import MULTIPART, URL_ENCODED
from treestill.server.json_api import build_parse_job
from treestill.server.middleware import (
    NormalizePathMiddleware,
    OriginGuardMiddleware,
    normalize_origins,
)
from treestill.server.openapi import build_openapi_document
from treestill.server.page import build_page_job
from treestill.server.protocol import BoundedHttpProtocol
from treestill.server.registry import ModelRegistry
from treestill.server.scheduler import Scheduler
from treestill.server.udpipe import build_process_job, describe_models
from treestill.workers import exit_with_parent, resolve_worker_count

MAX_REQUEST_BYTES = 4 * 1024 * 1024

_METHODS = ("GET", "POST")
_THREAD_SWITCH_SECONDS = 0.001
_HEALTH_CHECK_TIMEOUT_SECONDS = 60


def create_app(
    registry: ModelRegistry,
    max_request_bytes: int = MAX_REQUEST_BYTES,
    allow_origins: Sequence[str] = (),
    is_loopback: bool = True,
) -> Starlette:
    """Return the ASGI application for the models in `registry`.

    `is_loopback` tells whether it listens on a loopback address. See `serve` for the others.
    """
    create_endpoint = partial(
        JobEndpoint, capacity=Capacity(max_request_bytes), scheduler=Scheduler()
    )
    forms = (URL_ENCODED, MULTIPART)
    page = create_endpoint(partial(build_page_job, registry), forms)
    process = create_endpoint(partial(build_process_job, registry), forms, is_billed=True)
    parse = create_endpoint(partial(build_parse_job, registry), ("application/json",))
    health = {"status": "ok", "version": __version__, "models": list(registry.models)}
    routes = [
        Route("/process", process, methods=_METHODS),
        Route("/parse", parse, methods=["POST"]),
        Route("/", page, methods=_METHODS),
        _create_json_route("/models", describe_models(registry)),
        _create_json_route("/health", health),
        _create_json_route("/openapi.json", build_openapi_document()),
    ]
    middleware = [
        Middleware(NormalizePathMiddleware),
        Middleware(OriginGuardMiddleware, allow_origins, is_loopback),
    ]
    if allow_origins:
        cors = Middleware(
            CORSMiddleware,
            allow_origins=allow_origins,
            allow_methods=_METHODS,
            allow_private_network=True,
            expose_headers=[BILLING_HEADER, "Retry-After"],
        )
        middleware.append(cors)
    handlers = dict.fromkeys([HTTPException, TreestillError], _render_error)
    return Starlette(routes=routes, middleware=middleware, exception_handlers=handlers)


def _create_json_route(path: str, content: object) -> Route:
    async def respond(_: Request) -> Response:
        return JSONResponse(content)

    return Route(path, respond, methods=_METHODS)


async def _render_error(request: Request, error: Exception) -> Response:
    """Return a plain-text response, with the status that UDPipe 2 uses."""
    if not isinstance(error, HTTPException):
        return PlainTextResponse(f"{error}\n".encode(errors="backslashreplace"), 400)
    status, message = error.status_code, error.detail
    if status == 404:
        message = f"unknown path; expected one of {', '.join(r.path for r in request.app.routes)}"
    elif status == 405 and request.method not in _METHODS:
        status, message = 501, f"unsupported method {request.method}; expected GET or POST"
    # The body may be unread, and closing the connection is the only way not to read it.
    return PlainTextResponse(
        f"{message}\n", status, {"Connection": "close", **(error.headers or {})}
    )


def serve(
    models: Sequence[StrPath],
    host: str = "127.0.0.1",
    port: int = 8001,
    max_request_bytes: int = MAX_REQUEST_BYTES,
    abbreviations: Iterable[str] = (),
    *,
    workers: int | None = 1,
    allow_origins: Iterable[str] = (),
) -> None:
    """Serve UDPipe's REST API, a JSON API and a page until interrupted.

    Args:
        models: Model names or directories. The first is the default.
        host: The address to listen on.
        port: The port to listen on; 0 selects a free one. It is logged to `treestill`.
        max_request_bytes: The size limit of a request's query string and body together.
        abbreviations: Words that stay one token and don't end a sentence, in all models.
        workers: The number of server processes, each with its own copy of the models; None for
            one per core. With several, a script needs an `if __name__ == "__main__":` guard.
        allow_origins: Origins such as `https://example.org` whose pages may call the server,
            or `*` for all. By default, only its own page and programs other than browsers may.

    Raises:
        TreestillError: If a model can't be loaded, or the address can't be bound.
    """
    models = [models] if isinstance(models, str) else list(models)
    abbreviations = abbreviations.split() if isinstance(abbreviations, str) else list(abbreviations)
    origins, worker_count = normalize_origins(allow_origins), resolve_worker_count(workers)
    registry = ModelRegistry(models, abbreviations)
    with _open_listener(host, port) as listener:
        address, bound_port = listener.getsockname()[:2]
        is_loopback = ip_address(address).is_loopback
        create = partial(_create_process_app, max_request_bytes, origins, is_loopback)
        url_host = f"[{host}]" if ":" in host else host
        logging.getLogger("treestill").info("serving on http://%s:%d", url_host, bound_port)
        if worker_count == 1:
            uvicorn.Server(build_config(partial(create, registry), 1)).run([listener])
        else:
            del registry  # loaded here only to report errors before any worker starts
            factory = partial(_start_worker, create, models, abbreviations)
            Multiprocess(build_config(factory, worker_count), [listener]).run()


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        raise TreestillError(f"can't listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _start_worker(
    create: Callable[[ModelRegistry], Starlette],
    models: Sequence[StrPath],
    abbreviations: Sequence[str],
) -> Starlette:
    exit_with_parent()
    return create(ModelRegistry(models, abbreviations))


def _create_process_app(
    max_request_bytes: int, origins: Sequence[str], is_loopback: bool, registry: ModelRegistry
) -> Starlette:
    """Create the application, and tune the interpreter of the process that runs it."""
    app = create_app(registry, max_request_bytes, origins, is_loopback)
    # A short request releases the GIL many times, and waits for this interval to get it back.
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    gc.freeze()  # otherwise each full collection traverses the models' tables
    return app


def build_config(factory: Callable[[], Starlette], worker_count: int) -> uvicorn.Config:
    """Return the uvicorn settings for `worker_count` processes that each call `factory`."""
    return uvicorn.Config(
        factory,
        factory=True,
        workers=worker_count,
        http=BoundedHttpProtocol,
        ws="none",
        lifespan="off",
        proxy_headers=False,
        headers=[("X-Content-Type-Options", "nosniff")],
        log_level="warning",
        access_log=False,  # the URL of a GET request contains the user's text
        timeout_worker_healthcheck=_HEALTH_CHECK_TIMEOUT_SECONDS,
    )
