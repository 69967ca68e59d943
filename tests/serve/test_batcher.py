"""Slow work is held at a gate here, so that nothing depends on how long it takes."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from recurra import RecurraError
from recurra.serve import batcher
from recurra.serve.batcher import Query, ShortQueue
from support.servers import refusal, request_bytes, serving, wait_until

LONG = "slow " * 1000


@contextmanager
def holding(client):
    """Hold back each call of the model on a text with `slow`. Gives those calls and a pool."""
    model, calls, gate = client.watcher.current.model, [], threading.Event()
    predict = model.predict

    def held(texts, **options):
        if "slow" in texts[0]:
            calls.append(texts)
            gate.wait(60)
        return predict(texts, **options)

    model.predict = held
    with ThreadPoolExecutor() as pool:
        try:
            yield calls, pool
        finally:
            gate.set()
    del model.predict


def test_a_long_request_stalls_neither_health_nor_short_ones(client):
    with holding(client) as (calls, pool):
        long = pool.submit(client.ask, text=LONG)
        wait_until(lambda: calls)
        assert client.get("/health").json() == {"status": "ok"}
        assert client.ask(text="fly to Bern")["intent"] == "book"
        assert not long.done()
    assert long.result()["text"] == LONG


def test_a_users_regex_never_runs_on_the_event_loop(client):
    with holding(client) as (calls, pool):
        short = pool.submit(client.ask, text="slow")
        wait_until(lambda: calls)
        assert client.get("/health").status_code == 200
        assert not short.done()


def test_a_full_queue_refuses_at_once_and_recovers(monkeypatch):
    monkeypatch.setattr(batcher, "MAX_WAITING_LONG", 1)
    with serving() as client:
        with holding(client) as (calls, pool):
            pool.submit(client.ask, text=LONG)
            wait_until(lambda: calls)
            refused = client.post("/predict", json={"text": LONG})
            assert "Try again" in refusal(refused, 503)
            assert refused.headers["retry-after"] == "1"
        assert client.ask(text=LONG)["text"] == LONG


def test_work_stops_when_its_client_leaves(client):
    before = client.metric("recurra_requests_total", status="499")
    with holding(client) as (calls, _):
        with client.connect() as connection:
            connection.sendall(request_bytes({"texts": [LONG] * 5}))
            wait_until(lambda: calls)
        client.get("/health")  # By its answer, the server has seen the other connection close.
    wait_until(lambda: client.metric("recurra_requests_total", status="499") > before)
    assert len(calls) == 1


@pytest.mark.parametrize("quick", [True, False])
def test_requests_share_a_batch_but_not_options_answers_or_errors(quick):
    loaded, batches = SimpleNamespace(is_quick=quick), []

    def predict(job):
        batches.append("".join(job.texts))
        if "!" in job.texts:
            raise RecurraError("bad")
        return [text + job.options["now"] for text in job.texts]

    async def ask_at_once(*requests):
        queue = ShortQueue(len(requests), predict)
        runs = [queue.run(Query(loaded, list(texts), {"now": now})) for texts, now in requests]
        return await asyncio.gather(*runs, return_exceptions=True)

    *answers, error = asyncio.run(
        ask_at_once(("ab", "1"), ("", "1"), ("c", "1"), ("d", "2"), ("!", "2"))
    )
    assert answers == [["a1", "b1"], [], ["c1"], ["d2"]]
    assert str(error) == "bad"
    assert batches == ["abc", "d!", "d", "!"]
