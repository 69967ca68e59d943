"""`recurra serve` under load, beside the FastAPI application that one would write by hand.

    python benchmarks/serving.py MODEL DATA [--seconds S] [--requests N]

It needs Linux and `wrk`, which shares the machine with the server. DATA gives the sentences.
"""

import argparse
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx2
from fastapi import FastAPI
from pydantic import BaseModel

import recurra
from recurra.serve import schemas
from recurra.tasks.slots.data import read
from recurra.text.tokens import MAX_CHARACTERS

CONNECTIONS = 16
ROUNDS = 3
RELOADS = 20

# It takes the bodies in turn. Given a seed, it puts two new words at the start of each text.
WRK_SCRIPT = """
local bodies, count, seed = {}, 0, nil
function init(arguments)
  for line in io.lines(arguments[1]) do bodies[#bodies + 1] = line end
  seed = arguments[2]
  math.randomseed(tonumber(seed or "0"))
end
local function word()
  return (string.gsub("123456789", ".", function() return string.char(math.random(97, 122)) end))
end
function request()
  count = count + 1
  local body = bodies[count % #bodies + 1]
  if seed then body = '{"text": "' .. word() .. " " .. word() .. " " .. body:sub(11) end
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


class Load(NamedTuple):
    requests: float
    seconds: float
    slow_milliseconds: float  # The 99th percentile.
    failures: float


class Server(NamedTuple):
    url: str
    pid: int

    def megabytes(self, measure: str = "VmRSS") -> float:
        """The resident memory of its largest process, shared libraries included."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        reports = [Path(f"/proc/{pid}/status").read_text() for pid in (self.pid, *children)]
        return max(int(re.findall(rf"{measure}:\s*(\d+)", each)[0]) for each in reports) * 1024e-6


def by_hand() -> FastAPI:
    """The peer: no limits, metrics or reloading, and FastAPI's usual parsing and threads."""
    app, model = FastAPI(), recurra.load(os.environ["MODEL"])

    class Question(BaseModel):
        text: str

    @app.post("/predict")
    def predict(question: Question):
        return model.predict(question.text).to_json()

    return app


@contextmanager
def started(model: Path, *command: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [sys.executable, "-m", *command, "--port", str(port)]
    environment = {**os.environ, "MODEL": str(model)}
    with subprocess.Popen(arguments, env=environment, stderr=subprocess.DEVNULL) as process:
        server = Server(f"http://127.0.0.1:{port}", process.pid)
        try:
            while process.poll() is None:
                with suppress(httpx2.TransportError):
                    httpx2.post(f"{server.url}/predict", json={"text": "hello"}, trust_env=False)
                    break
                time.sleep(0.2)
            else:
                sys.exit(f"This did not start: {' '.join(arguments)}")
            yield server
        finally:
            process.terminate()


def load(server: Server, folder: Path, seconds: int, seed: int | None = None) -> Load:
    script, bodies = folder / "script.lua", folder / "bodies.jsonl"
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", script]
    given = [bodies] if seed is None else [bodies, str(seed)]
    report = subprocess.check_output(["wrk", *options, f"{server.url}/predict", "--", *given])
    return Load(*map(float, report.splitlines()[-1].split()))


def throughput(servers: dict[str, Server], folder: Path, seconds: int) -> None:
    for server in servers.values():
        load(server, folder, 1)
    rounds = [[load(server, folder, seconds) for server in servers.values()] for _ in range(ROUNDS)]
    print(f"{'':12}requests/s (range)  against by hand  p99 ms  failed   MB")
    for place, (name, server) in enumerate(servers.items()):
        own = [each[place] for each in rounds]
        rates = [each.requests / each.seconds for each in own]
        ratio = statistics.median(each[place].requests / each[0].requests for each in rounds)
        print(
            f"{name:12}{statistics.median(rates):5.0f} ({min(rates):.0f}-{max(rates):.0f})"
            f"{ratio:16.2f}{statistics.median(each.slow_milliseconds for each in own):10.1f}"
            f"{sum(each.failures for each in own):8.0f}{server.megabytes():5.0f}"
        )


def new_words(server: Server, folder: Path, requests: int) -> None:
    sent = failed = 0.0
    print(f"\nNew words\n{sent:9,.0f} requests {server.megabytes():6.1f} MB")
    while sent < requests:
        part = load(server, folder, 8, seed=int(sent))
        sent, failed = sent + part.requests, failed + part.failures
        print(f"{sent:9,.0f} requests {server.megabytes():6.1f} MB, {failed:.0f} failed")


def health_beside_a_long_request(server: Server, sentences: list[str]) -> None:
    text = (" ".join(sentences) * 100)[:MAX_CHARACTERS]
    body = {"texts": [text] * (schemas.MAX_BODY_BYTES // (len(json.dumps(text)) + 20))}
    waits = []
    with httpx2.Client(base_url=server.url, timeout=600, trust_env=False) as client:
        with ThreadPoolExecutor() as pool:
            long = pool.submit(client.post, "/predict", json=body)
            while not long.done():
                waits.append(client.get("/health").elapsed.total_seconds() * 1000)
                time.sleep(0.01)
        seconds = long.result().raise_for_status().elapsed.total_seconds()
    print(
        f"\nThe largest request took {seconds:.1f} s. Meanwhile /health took a median of "
        f"{statistics.median(waits):.1f} ms, and at most {max(waits):.0f} ms."
    )


def reloading(server: Server, folder: Path, model: Path) -> None:
    before, failed = server.megabytes(), 0.0
    for _ in range(RELOADS):
        Path(shutil.copy(model, folder / "new")).replace(model)
        failed += load(server, folder, 1).failures
    metrics = httpx2.get(f"{server.url}/metrics", trust_env=False).text
    loaded = float(re.findall(r'reloads_total\{result="loaded"\} (\S+)', metrics)[0])
    print(
        f"\n{loaded:.0f} reloads under load: {failed:.0f} failed, from {before:.0f} to "
        f"{server.megabytes():.0f} MB. The whole run's peak: {server.megabytes('VmHWM'):.0f} MB."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("data")
    parser.add_argument("--seconds", type=int, default=3, help="of each round")
    parser.add_argument("--requests", type=int, default=200_000, help="with new words")
    arguments = parser.parse_args()
    sentences = [example.text for example in read([arguments.data]).examples]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = Path(shutil.copy(arguments.model, folder / "model.recurra"))
        (folder / "script.lua").write_text(WRK_SCRIPT)
        lines = [json.dumps({"text": text}) for text in sentences]
        (folder / "bodies.jsonl").write_text("\n".join(lines))
        here = ["--app-dir", str(Path(__file__).parent), "--factory", "--no-access-log"]
        ours = ["recurra", "serve", str(model)]
        server = stack.enter_context(started(model, *ours))
        with (
            started(model, "uvicorn", "serving:by_hand", *here) as peer,
            started(model, *ours, "--workers", "2") as pair,
        ):
            servers = {"by hand": peer, "one worker": server, "two workers": pair}
            throughput(servers, folder, arguments.seconds)
        new_words(server, folder, arguments.requests)
        health_beside_a_long_request(server, sentences)
        reloading(server, folder, model)


if __name__ == "__main__":
    main()
