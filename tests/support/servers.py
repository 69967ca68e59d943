"""Real servers on a free loopback port, and the models that they serve."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import httpx2
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from recurra import modelfile
from recurra.serve import Options, create_app
from recurra.serve.server import configuration

# Its intents are book, seat and weather. It has roles, a group, a synonym and a number.
RELEASED = Path(__file__).parents[1] / "released" / "first" / "format-1.recurra"


def write_model(path, **settings):
    """The released model with other settings, such as other names for its three `intents`."""
    file = modelfile.read(RELEASED)
    modelfile.write(path, replace(file, settings={**file.settings, **settings}))
    return path


class Client(httpx2.Client):
    def __init__(self, url, watcher=None):
        super().__init__(base_url=url, trust_env=False, verify=False, timeout=60)
        self.url, self.watcher = url, watcher

    def ask(self, route="/predict", **fields):
        response = self.post(route, json=fields)
        assert response.status_code == 200, response.text
        return response.json()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def connect(self):
        """A bare connection, for what an HTTP client would not send."""
        return socket.create_connection((self.base_url.host, self.base_url.port), 60)


@contextmanager
def serving(model=RELEASED, port=0, prefix="", **options):
    """A `Client` of a server that runs on a thread of this process.

    With a `prefix` it is reached as through a proxy, which takes that off and says nothing of it.
    """
    app = create_app(Options(model, **options))

    async def proxy(scope, receive, send):
        if "path" in scope:
            inside = scope["path"].startswith(prefix)
            scope["path"] = scope["path"].removeprefix(prefix) if inside else "/nowhere"
        await app(scope, receive, send)

    server = uvicorn.Server(configuration(proxy, log_config=None))
    with socket.create_server(("127.0.0.1", port)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}{prefix}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with Client(url, app.state.watcher) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def request_bytes(fields, *headers):
    body = json.dumps(fields).encode()
    lines = ["POST /predict HTTP/1.1", "host: localhost", f"content-length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def read_to_end(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def refusal(response, code):
    """The message of an error, which must have this status and the shape of every error."""
    assert response.status_code == code, response.text
    failure = response.json()
    assert (failure["status"], failure["code"]) == ("failure", code)
    return failure["message"]
