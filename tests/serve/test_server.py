import json
import logging
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from recurra.cli import main
from recurra.serve.logs import StandardErrorHandler
from support.servers import RELEASED, Client, read_to_end, request_bytes, wait_until


@contextmanager
def started(tmp_path, *arguments):
    """A server in processes of its own, in which PyTorch cannot be imported."""
    (tmp_path / "torch.py").write_text("raise ImportError('a server needs no PyTorch')")
    (tmp_path / "tmp").mkdir()
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    own = {"PYTHONPATH": paths, "TMPDIR": str(tmp_path / "tmp"), "RECURRA_TOKEN": "sesame\n"}
    with subprocess.Popen(
        [sys.executable, "-m", "recurra", "serve", str(RELEASED), "--port", "0", *arguments],
        env={**os.environ, **own},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            first = process.stderr.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+", first)
            assert address, first
            with Client(address[0]) as client:
                assert client.get("/status").status_code == 401
                client.headers["authorization"] = "Bearer sesame"
                yield process, client
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finishes_a_request_in_flight(client, stop):
    headers = ["authorization: Bearer sesame", "expect: 100-continue"]
    head, gap, body = request_bytes({"text": "fly to Ulm"}, *headers).partition(b"\r\n\r\n")
    with client.connect() as connection, client.connect() as idle:
        connection.sendall(head + gap)
        assert b"100 Continue" in connection.recv(100)
        idle.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        idle.recv(1)
        stop()
        read_to_end(idle)  # The server closes it as it begins to stop.
        connection.sendall(body)
        assert b'"intent":"book"' in read_to_end(connection)


def test_one_worker_stops_cleanly_and_prints_predictions_when_asked(tmp_path):
    with started(tmp_path, "--log-predictions") as (process, client):
        answer = client.ask(text="fly to \x1b[31m")
        assert "<html" in client.post("/explain", json={"text": "fly to Bern"}).text
        finishes_a_request_in_flight(client, process.terminate)
        printed, log = process.communicate()
    assert process.returncode == 0
    assert json.loads(printed.splitlines()[0]) == answer
    assert re.fullmatch(r"[\d :-]+ Stopped\.\n", log)


def test_a_pipe_that_nobody_reads_holds_up_neither_answers_nor_stopping(tmp_path):
    with started(tmp_path, "--log-predictions") as (process, client):
        texts, asked = [" " * 10_000] * 100, 0
        while not client.metric("recurra_lost_log_lines_total"):
            asked += len(client.ask(texts=texts))
            assert asked < 2000
        assert client.get("/health").status_code == 200
        process.terminate()
        assert process.wait(60) == 0
        printed, log = process.communicate()
    lost = int(re.search(r"([\d,]+) predictions were not printed", log)[1].replace(",", ""))
    assert lost + printed.count("\n") == asked


def test_the_log_does_not_wait_for_its_reader(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as reader, os.fdopen(writing, "w") as stream:
        monkeypatch.setattr(sys, "stderr", stream)
        handler, lines = StandardErrorHandler(), [f"{number:99}" for number in range(2000)]
        for line in lines:  # More than a pipe holds.
            handler.handle(logging.makeLogRecord({"msg": line}))
        assert [reader.readline()[:-1] for _ in lines] == lines
        handler.flush()


def test_workers_share_their_counts_and_stop_together(tmp_path):
    with started(tmp_path, "--workers", "2") as (process, client):
        # Each worker's counts have a file that is named after its process.
        wait_until(lambda: len(list(tmp_path.glob("tmp/*/counter_*.db"))) == 2)
        workers = [int(path.stem[8:]) for path in tmp_path.glob("tmp/*/counter_*.db")]
        client.close()
        for paused in workers:
            os.kill(paused, signal.SIGSTOP)
            with Client(client.url) as other:
                other.headers = client.headers
                other.ask(texts=["fly to Bern"] * 3)
                counted = other.metric("recurra_intents_total", intent="book")
            os.kill(paused, signal.SIGCONT)
        assert counted == 6
        finishes_a_request_in_flight(client, lambda: os.killpg(process.pid, signal.SIGINT))
        printed, log = process.communicate()
    assert (process.returncode, printed) == (0, "")
    assert re.fullmatch(r"[\d :-]+ Stopped\.\n", log)
    assert not list(tmp_path.glob("tmp/*"))


def error_of(capsys, *arguments):
    with pytest.raises(SystemExit, match="1"):
        main(["serve", *map(str, arguments)])
    return capsys.readouterr().err


def test_a_port_in_use(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = error_of(capsys, RELEASED, "--port", taken.getsockname()[1])
    assert "another program is using that port" in error


@pytest.mark.parametrize("workers", [1, 2])
def test_a_missing_model(capsys, workers):
    error = error_of(capsys, "none.recurra", "--port", 0, "--workers", workers)
    assert error.startswith("Error: There is no model file none.recurra.")


def test_an_empty_token_does_not_open_the_server(capsys, monkeypatch):
    monkeypatch.setenv("RECURRA_TOKEN", "")
    assert "it is empty" in error_of(capsys, RELEASED, "--port", 0)


def test_a_missing_extra(capsys, monkeypatch):
    for name in ("recurra.serve", "recurra.serve.app"):
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delattr("recurra.serve")
    monkeypatch.setitem(sys.modules, "fastapi", None)
    # With no such model, a server that was imported after all ends instead of running.
    assert 'pip install ".[serve]"' in error_of(capsys, "none.recurra", "--port", 0)
