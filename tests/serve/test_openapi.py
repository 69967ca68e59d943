"""schemathesis sends what the published description allows, and what it forbids."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]


@pytest.mark.parametrize(
    ("server", "route"),
    [
        *(("locked", route) for route in ["POST /predict", "POST /model/parse", "POST /explain"]),
        *(("locked", f"GET /{name}") for name in ["status", "version", "health", "metrics"]),
        ("language", "POST /predict"),
    ],
)
def test_every_answer_is_as_described(request, server, route):
    client = request.getfixturevalue(server)
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    method, path = route.split()
    modes = list(GenerationMode) if method == "POST" else [GenerationMode.POSITIVE]
    cases = st.one_of([schema[path][method].as_strategy(generation_mode=mode) for mode in modes])
    codes = set()

    @settings(
        max_examples=40 if method == "POST" else 1,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases)
    def send(case):
        response = case.call(base_url=client.url, headers={"Authorization": "Bearer sesame"})
        case.validate_response(response, checks=CHECKS)
        codes.add(response.status_code)

    send()
    assert 200 in codes
