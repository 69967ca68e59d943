import pytest
from starlette.requests import Request

from recurra import RecurraError
from recurra.serve import Options
from recurra.serve.access import Callers
from recurra.serve.schemas import Refusal
from support.servers import refusal, serving

LOCKED = ["POST /predict", "POST /model/parse", "POST /explain", "GET /status", "GET /metrics"]


@pytest.mark.parametrize("route", LOCKED)
def test_the_token_is_needed(locked, route):
    def send(**how):
        return locked.request(*route.split(), json={"text": "fly to Bern"}, **how)

    assert "Bearer" in refusal(send(), 401)
    for wrong in ["", "sesam", "sesame!", "SESAME", "sésame"]:
        refusal(send(params={"token": wrong}), 401)
        refusal(send(headers={"authorization": f"Bearer {wrong}".strip().encode()}), 401)
    assert send(params={"token": "sesame"}).status_code == 200
    assert send(headers={"authorization": "bearer sesame"}).status_code == 200


def test_every_other_route_is_open(locked):
    paths = locked.get("/openapi.json").json()["paths"]
    routes = [(method.upper(), path, o) for path, own in paths.items() for method, o in own.items()]
    assert {f"{method} {path}" for method, path, o in routes if "security" in o} == set(LOCKED)
    for path in ["/", "/docs", *(path for _, path, o in routes if "security" not in o)]:
        assert locked.get(path).status_code == 200


def test_rasas_dialogue_server_sends_the_token_in_the_body(locked, client):
    fields = {"text": "fly to Bern", "message_id": None}
    assert locked.ask("/model/parse", token="sesame", **fields)["intent"]["name"] == "book"
    assert client.ask("/model/parse", token=None, **fields)["intent"]["name"] == "book"
    for wrong in [None, "guess", ["sesame"]]:
        refused = locked.post("/model/parse", json={"token": wrong, **fields})
        assert refused.json()["reason"] == "NotAuthenticated"
    refusal(locked.post("/model/parse", content=b"{"), 401)


@pytest.mark.parametrize(
    ("options", "host", "allowed"),
    [
        *(({}, host, True) for host in ["localhost:8000", "LOCALHOST.", "[::1]:80", "a.localhost"]),
        *(({}, host, False) for host in ["a.test", "localhost.a.test", "127.0.0.1.a.test", ""]),
        ({"host": "::1"}, "a.test", False),
        ({"token": "sesame"}, "a.test", True),
        ({"host": "0.0.0.0"}, "a.test", True),
        ({"allowed_hosts": ["A.test"]}, "a.test:443", True),
        ({"allowed_hosts": ["*"]}, "a.test", True),
        ({"host": "0.0.0.0", "allowed_hosts": ["a.test"]}, "b.test", False),
        ({"host": "0.0.0.0", "allowed_hosts": ["a.test"]}, "192.0.2.7", True),
    ],
)
def test_which_names_are_answered(options, host, allowed):
    given = Options("model.recurra", **options)
    callers = Callers(
        given.host, has_token=bool(given.token), names=given.allowed_hosts, origins=()
    )
    request = Request({"type": "http", "method": "GET", "headers": [(b"host", host.encode())]})
    if allowed:
        assert callers.check(request) is None
    else:
        with pytest.raises(Refusal, match="--allow-host"):
            callers.check(request)


def test_a_proxys_owner_is_told_once_what_to_do(caplog):
    with serving() as client:
        for path in ["/health", "/status"]:
            message = refusal(client.get(path, headers={"host": "nlu.test"}), 403)
    assert "'nlu.test'" in message
    assert caplog.messages == [f"A request was refused. {message}"]


def test_other_sites_are_let_in_only_by_name(client):
    def post(server, origin):
        headers = {"origin": origin, "sec-fetch-site": "cross-site"}
        return server.post("/predict", json={"text": "a"}, headers=headers)

    assert "--cors" in refusal(post(client, "https://app.test"), 403)
    read = client.get("/status", headers={"origin": "https://app.test"})
    assert "access-control-allow-origin" not in read.headers
    with serving(cors_origins=["https://app.test"]) as shared:
        answer = post(shared, "https://app.test")
        assert answer.status_code == 200
        assert answer.headers["access-control-allow-origin"] == "https://app.test"
        refusal(post(shared, "https://other.test"), 403)
        asking = {
            "origin": "https://app.test",
            "access-control-request-method": "POST",
            "access-control-request-headers": "authorization, content-type",
        }
        assert shared.options("/predict", headers=asking).status_code == 200


def test_over_plain_http_a_page_is_known_by_its_origin(client):
    def post(origin, kind="text/plain"):
        headers = {"origin": origin, "content-type": kind}
        return client.post("/predict", content=b'{"text": "a"}', headers=headers)

    for origin in ["http://app.test", "http://127.0.0.1", "null"]:
        assert "--cors" in refusal(post(origin), 403)
    assert post(client.url).status_code == 200
    # The server's own page, behind a proxy that changes Host.
    assert post("http://nlu.test", "application/json").status_code == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"token": ""}, "it is empty"),
        ({"token": "芝麻"}, "holds other characters"),
        ({"host": ""}, "it is empty"),
        ({"allowed_hosts": ["https://a.test"]}, "a name such as"),
        ({"cors_origins": ["https://a.test/"]}, "no path or last slash"),
    ],
)
def test_options_that_could_not_work_are_refused(options, message):
    with pytest.raises(RecurraError, match=message):
        Options("model.recurra", **options)


def test_options_do_not_print_the_token():
    assert "sesame" not in repr(Options("model.recurra", token="sesame"))
