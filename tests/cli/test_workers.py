import json
import time

import pytest

from recurra.cli.answering import Answerer
from recurra.cli.workers import Workers
from support.slot_models import travel_model

TEXTS = [f"fly to city{number}" if number % 150 != 140 else "\0" for number in range(300)]


@pytest.fixture
def workers(monkeypatch):
    """With one worker that is ready."""
    monkeypatch.setattr("recurra.kernels.cpu.threads.available", lambda: 2)
    monkeypatch.setattr("recurra.cli.workers._LINES_TO_START", 1)
    with Workers(Answerer(travel_model(), {}, as_json=True)) as workers:
        workers(TEXTS)
        while not workers._ready:
            assert workers._started[0].process.poll() is None
            time.sleep(0.01)
        yield workers
    assert workers._started[0].process.returncode is not None


def assert_answered_in_order(answers):
    for text, answer in zip(TEXTS, answers, strict=True):
        if text == "\0":
            assert "Expected text, but got other bytes" in str(answer)
        else:
            found, alone = json.loads(answer), travel_model().predict(text)
            assert (found["text"], found["intent"]) == (text, alone.intent)
            assert found["confidence"] == pytest.approx(alone.confidence, abs=1e-5)


def test_a_shared_batch_keeps_its_order_and_its_errors(workers):
    assert_answered_in_order(workers(TEXTS))
    assert workers._ready


def test_a_killed_worker_loses_no_line(workers):
    workers._ready[0].process.kill()
    assert_answered_in_order(workers(TEXTS))
    assert not workers._ready
