"""What one client can't do to the server or to other clients."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
from serving import ALL_STEPS, FORM_HEADERS, TIMEOUT_SECONDS, format_post, run_server, wait_until

from treestill.server import endpoint, protocol
from treestill.server.app import create_app
from treestill.server.registry import ModelRegistry
from treestill.server.scheduler import STEP_CHARACTERS
from treestill.server.udpipe import ProcessTask

MAX_REQUEST_BYTES = 200_000
LONG_BODY = "tokenizer=presegmented&tagger&data=" + "Ja\n" * 20_000


@pytest.fixture(scope="module")
def registry():
    return ModelRegistry(["sv"])


@pytest.fixture(scope="module")
def app(registry):
    return create_app(registry, MAX_REQUEST_BYTES)


@pytest.fixture(scope="module")
def client(app):
    with run_server(app) as client:
        yield client


@pytest.fixture
def capacity(app):
    capacity = app.routes[0].endpoint.capacity
    yield capacity
    wait_until(lambda: capacity.pending_requests == capacity.buffered_bytes == 0)


class AnnotationGate:
    """Records the forms of each annotated block, and holds up those that contain `Ja`."""

    def __init__(self):
        self.blocks = []
        self.opened = threading.Event()

    def annotate(self, block):
        self.blocks.append(block.form.cells)
        if "Ja" in block.form.cells:
            assert self.opened.wait(TIMEOUT_SECONDS)
        if "Fel" in block.form.cells:
            raise RuntimeError("simulated failure")


@pytest.fixture
def gate(monkeypatch, capacity):
    gate = AnnotationGate()
    monkeypatch.setattr(ProcessTask, "_annotate", lambda _, block: gate.annotate(block))
    yield gate
    gate.opened.set()


def post_text(client, text):
    return client.request("/process", urlencode(ALL_STEPS | {"data": text}))


def read_until_closed(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def test_oversized_request_is_refused_before_its_body_arrives(client):
    response = read_until_closed(client.send_raw(format_post("", MAX_REQUEST_BYTES + 1)))
    assert response.startswith(b"HTTP/1.1 400") and b"too large" in response


def test_declared_but_unsent_bodies_take_no_capacity(client, capacity, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_PENDING_REQUESTS", 3)
    with ExitStack() as connections:
        for _ in range(6):
            connections.enter_context(client.send_raw(format_post("d", MAX_REQUEST_BYTES)))
        wait_until(lambda: capacity.buffered_bytes == 6)
        assert client.request("/process", "data=&padding=" + "x" * 100_000).status == 200


def test_full_buffer_refuses_only_large_requests(client, capacity):
    partial_request = format_post("x" * (MAX_REQUEST_BYTES - 1), MAX_REQUEST_BYTES)
    with ExitStack() as connections:
        for _ in range(4):
            connections.enter_context(client.send_raw(partial_request))
        wait_until(lambda: capacity.buffered_bytes == 4 * (MAX_REQUEST_BYTES - 1))
        assert read_until_closed(client.send_raw(format_post("", 50_000))).startswith(
            b"HTTP/1.1 503"
        )
        assert post_text(client, "Hej").status == 200


def test_requests_beyond_the_pending_limit_get_503(client, capacity, gate, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_PENDING_REQUESTS", 2)
    with ThreadPoolExecutor(2) as pool:
        admitted = [pool.submit(post_text, client, "Ja") for _ in range(2)]
        wait_until(lambda: capacity.pending_requests == 2)
        refused = post_text(client, "Nej")
        assert client.request("/health").status == 200
        gate.opened.set()
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert [future.result().status for future in admitted] == [200, 200]


@pytest.mark.parametrize(
    "data",
    [b"", b"GET /health HTTP/1.1\r\nHost: local", b"GET /health HTTP/1.1\r\nHost: a\r\n\r\nGET /"],
)
def test_incomplete_headers_time_out(client, monkeypatch, data):
    monkeypatch.setattr(protocol, "HEADER_TIMEOUT_SECONDS", 0.2)
    connection = client.send_raw(data)
    if data.endswith(b"GET /"):
        connection.recv(1)
        connection.sendall(b"health")  # this cancels the keep-alive timeout
    assert read_until_closed(connection).count(b"200 OK") <= 1


def test_oversized_headers_are_refused(client, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_HEADER_BYTES", 1000)
    connection = client.send_raw(b"GET /health HTTP/1.1\r\nCookie: " + b"x" * 1000)
    assert read_until_closed(connection).startswith(b"HTTP/1.1 400")


def test_incomplete_body_times_out(client, monkeypatch):
    monkeypatch.setattr(endpoint, "BODY_TIMEOUT_SECONDS", 0.05)
    assert read_until_closed(client.send_raw(format_post("d", 9))).startswith(b"HTTP/1.1 408")


def test_unread_response_times_out(client, capacity, monkeypatch):
    monkeypatch.setattr(protocol, "WRITE_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(ProcessTask, "_prefix", bytes(32_000_000))  # more than the socket buffers
    with client.send_raw(format_post("tokenizer&data=" + "Hej+" * 10_000)) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        wait_until(lambda: capacity.buffered_bytes == 0)


def test_long_request_runs_in_bounded_steps_beside_short_ones(client, gate):
    with ThreadPoolExecutor(1) as pool:
        long_response = pool.submit(client.request, "/process", LONG_BODY)
        wait_until(lambda: gate.blocks)
        assert post_text(client, "Hej").status == 200
        gate.opened.set()
    assert long_response.result().text.count("# sent_id") == 20_000
    assert max(map(len, gate.blocks)) <= STEP_CHARACTERS // len("Ja\n") + 1


def test_abandoned_long_request_stops(client, capacity, gate):
    with client.send_raw(format_post(LONG_BODY)):
        wait_until(lambda: gate.blocks)
    client.request("/health")  # the server has now seen the disconnection
    gate.opened.set()
    wait_until(lambda: capacity.pending_requests == 0)
    assert len(gate.blocks) == 1


def test_abandoned_short_request_is_not_parsed(client, capacity, gate):
    with client.send_raw(format_post("tokenizer&tagger&data=Ja")):
        wait_until(lambda: gate.blocks)
        with client.send_raw(format_post("tokenizer&tagger&data=Nej")):
            wait_until(lambda: capacity.pending_requests == 2)
        wait_until(lambda: capacity.pending_requests == 1)
        gate.opened.set()
    assert post_text(client, "Hej").status == 200
    assert gate.blocks == [["Ja"], ["Hej"]]


def test_failing_request_does_not_fail_its_batch(client, capacity, gate):
    with ThreadPoolExecutor(4) as pool:
        pool.submit(post_text, client, "Ja")
        wait_until(lambda: gate.blocks)
        futures = [pool.submit(post_text, client, text) for text in ("Ett", "Fel", "Tre")]
        wait_until(lambda: capacity.pending_requests == 4)
        gate.opened.set()
    assert sorted(gate.blocks[1]) == ["Ett", "Fel", "Tre"]
    assert [future.result().status for future in futures] == [200, 500, 200]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://example.org"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}, 403),
        ({"Origin": "http://rebound.example", "Host": "rebound.example"}, 403),
        ({"User-Agent": "Mozilla/5.0", "Host": "rebound.example"}, 403),
        ({"Origin": "http://localhost:1", "Host": "localhost:1"}, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "proxy.example"}, 200),
    ],
    ids=str,
)
def test_other_origins_are_refused_by_default(client, headers, status):
    response = client.request("/process", "data=", FORM_HEADERS | headers)
    assert response.status == status
    assert "Access-Control-Allow-Origin" not in response.headers


def test_browser_calls_from_allowed_origin_only(browser, registry, client):
    post = """url => fetch(url + "/parse", {
        method: "POST", headers: {"Content-Type": "application/json"}, body: '{"text": "Hej"}'
    }).then(response => response.status, () => "blocked")"""
    page = browser.new_page()
    with run_server(create_app(registry, allow_origins=[client.url])) as permissive:
        page.goto(client.url + "/health")
        assert page.evaluate(post, permissive.url) == 200
        page.goto(permissive.url + "/health")
        assert page.evaluate(post, client.url) == "blocked"
        with page.expect_navigation() as navigation:  # a link to the page still works
            page.evaluate("url => { location = url }", client.url)
        assert navigation.value.status == 200
        page.close()
