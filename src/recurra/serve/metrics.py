"""Prometheus metrics. Every label comes from the server or the model, and none from a request."""

import os
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""Where this is set as a process starts, prometheus_client keeps its counts in that folder."""

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10)


class Metrics:
    """There are only counts, which add up over workers, living or not."""

    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        if SHARED_FOLDER in os.environ:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        else:
            ProcessCollector(registry=own)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"recurra_{name}", meaning, labels, registry=own)

        seconds = Histogram(
            "recurra_request_duration_seconds",
            "From a request's headers to the end of its answer.",
            ["route"],
            buckets=_SECONDS,
            registry=own,
        )
        requests = counter("requests_total", "Requests answered.", "route", "status")
        intents = counter("intents_total", "Texts in scope, by their best intent.", "intent")
        reloads = counter("reloads_total", "Changes of the model file that a worker saw.", "result")
        # Looking up labels takes longer than counting.
        self._seconds = lru_cache(seconds.labels)
        self._requests = lru_cache(requests.labels)
        self._intents = lru_cache(intents.labels)
        self._texts = counter("texts_total", "Texts that the model read.")
        self._out_of_scope = counter("out_of_scope_total", "Texts that were out of scope.")
        self._lost = counter("lost_log_lines_total", "Predictions that could not be printed.")
        self._reloads = {True: reloads.labels("loaded"), False: reloads.labels("refused")}

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def count_predictions(self, records: Iterable[dict[str, Any]]) -> None:
        for record in records:
            self._texts.inc()
            if not record.get("in_scope", True):
                self._out_of_scope.inc()
            elif intent := record.get("intent"):
                self._intents(intent).inc()

    def count_reload(self, loaded: bool) -> None:
        self._reloads[loaded].inc()

    def count_lost_lines(self, count: int) -> None:
        self._lost.inc(count)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
