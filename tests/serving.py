"""A server on loopback in the test process, and a client for it."""

import http.client
import json
import socket
import threading
import time
from contextlib import closing, contextmanager
from urllib.parse import urlencode

import uvicorn

from treestill.server.app import build_config

FORM_HEADERS = {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}
JSON_HEADERS = {"Content-Type": "application/json"}
ALL_STEPS = {"tokenizer": "", "tagger": "", "parser": ""}
TIMEOUT_SECONDS = 60


class Client:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def request(self, path, body=None, headers=FORM_HEADERS, method=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)
        with closing(connection):
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            response = connection.getresponse()
            response.text = response.read().decode()
        return response

    def process(self, **parameters):
        """Return the `result` of a successful call of /process."""
        response = self.request("/process", urlencode(parameters))
        assert response.status == 200, response.text
        return json.loads(response.text)["result"]

    def parse(self, **content):
        """Return the response to a successful call of /parse."""
        response = self.request("/parse", json.dumps(content), JSON_HEADERS)
        assert response.status == 200, response.text
        return json.loads(response.text)

    def send_raw(self, data):
        """Return an open socket on which `data` has been sent."""
        connection = socket.create_connection(("127.0.0.1", self.port), TIMEOUT_SECONDS)
        connection.sendall(data)
        return connection


def format_post(body, declared_length=None):
    return (
        "POST /process HTTP/1.1\r\nHost: localhost\r\n"
        f"Content-Type: {FORM_HEADERS['Content-Type']}\r\n"
        f"Content-Length: {declared_length or len(body)}\r\n\r\n{body}"
    ).encode()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def run_server(app):
    server = uvicorn.Server(build_config(lambda: app, 1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = Client(listener.getsockname()[1])
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            yield client
        finally:
            server.should_exit = server.force_exit = True
            thread.join(TIMEOUT_SECONDS)
