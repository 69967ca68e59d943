import codecs
import json
import logging

import pytest

import recurra
from recurra.serve import schemas, server
from recurra.text.tokens import MAX_CHARACTERS
from support.servers import (
    RELEASED,
    read_to_end,
    refusal,
    request_bytes,
    serving,
    write_model,
)

TEXTS = ["🚕 fly to Bern", "", "   ", "去北京", "seat 31b for three", "nul\x00 <b>\u2028"]


def test_answers_are_those_of_the_library(client):
    model = recurra.load(RELEASED)
    assert [client.ask(text=text) for text in TEXTS] == [model.predict(t).to_json() for t in TEXTS]
    assert client.ask(texts=TEXTS) == [each.to_json() for each in model.predict(TEXTS)]
    assert client.ask(texts=[]) == []


def test_a_question_reaches_the_model(client):
    model = recurra.load(RELEASED)
    for slot in ("city:from", "city:to"):
        assert client.ask(text="Bern", asked=[slot]) == model.predict("Bern", asked=slot).to_json()
        (entity,) = client.ask("/model/parse", text="Bern", asked=[slot])["entities"]
        assert f"city:{entity['role']}" == slot
    page = client.post("/explain", json={"text": "Bern", "asked": ["city:to"]})
    assert "a question about city:to" in page.text
    unknown = client.post("/predict", json={"text": "Bern", "asked": ["town"]})
    assert "but got 'town'" in refusal(unknown, 422)


def test_the_largest_batch_keeps_its_order(client):
    texts = [f"fly to town{number}" for number in range(schemas.MAX_TEXTS)]
    texts[500] = "fly to Bern " * (MAX_CHARACTERS // 12)
    assert [answer["text"] for answer in client.ask(texts=texts)] == texts


def test_a_language_model_fills_blanks(language, language_file):
    model, text = recurra.load(language_file), "a cup of ___ please"
    answer = language.ask(text=text)
    assert answer["ranking"][0]["text"] == "tea"
    assert answer == model.predict(text).to_json()
    chosen = language.ask(texts=[text], choices=["cake", "tea"], timezone="UTC")
    assert chosen == [model.predict(text, choices=["cake", "tea"]).to_json()]
    assert len(language.ask(text=text, top=2)["ranking"]) == 2
    many = {"text": text, "choices": ["tea"] * (schemas.MAX_CHOICES + 1)}
    assert "at most 100 items" in refusal(language.post("/predict", json=many), 422)


def test_a_text_that_the_model_refuses_is_named(language):
    texts = ["a ___"] * 20
    texts[11] = "a ___ of ___"
    message = refusal(language.post("/predict", json={"texts": texts}), 422)
    assert message.startswith("In texts[11]: Expected one blank")


def test_dates_count_from_the_callers_clock(tmp_path):
    with serving(write_model(tmp_path / "m.recurra", kinds={"departure": "date"})) as client:

        def friday(**clock):
            return client.ask(text="leave NYC on friday", **clock)["slots"][1]["value"]

        # In Beijing it is Saturday already.
        assert friday(now="2027-03-18T17:00Z") == "2027-03-19"
        assert friday(now="2027-03-19T17:00Z", timezone="Asia/Shanghai") == "2027-03-26"
        asked = {"text": "leave NYC on friday", "now": "2027-03-19T17:00Z", "timezone": "+08:00"}
        assert "2027-03-26" in client.post("/explain", json=asked).text
        for now in ["0001-01-01", "9999-12-31T23:59", "9999-12-31T23:59-23:00"]:
            for timezone in [None, "Asia/Shanghai", "-23:59"]:
                fields = {"text": "leave NYC on friday", "now": now, "timezone": timezone}
                assert client.post("/predict", json=fields).status_code in (200, 422)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, 'Expected "text" or "texts", but got neither.'),
        ({"text": "a", "texts": ["a"]}, "but got both"),
        ({"text": 7}, "In text: Input should be a valid string, but got 7."),
        ({"texts": "a"}, "In texts: Input should be a valid list"),
        ({"texts": ["a", None]}, "In texts[1]: Input should be a valid string"),
        (
            {"text": "a", "timezon": "UTC"},
            "fields asked, lookups, now, text, texts, timezone, but got 'timezon'",
        ),
        (
            {"text": "a", "top": 1},
            "fields asked, lookups, now, text, texts, timezone, but got 'top'",
        ),
        ({"text": "a" * 20_001}, "text to have at most 20,000 characters, but it has 20,001"),
        ({"texts": ["a", "🚕" * 20_001]}, "texts[1] to have at most 20,000 characters"),
        ({"texts": [""] * 1001}, "texts to have at most 1,000 items, but it has 1,001"),
        (dict.fromkeys(map(str, range(5000)), 0), "at most 100 fields"),
        ({"text": "a", "now": "yesterday"}, "Expected `now` as a datetime or in ISO form"),
        ({"text": "a", "now": 1.7e9}, "In now: Input should be a valid string"),
        ({"texts": [], "timezone": "Mars/Olympus"}, "Expected a time zone such as"),
        *(({"text": "a", "timezone": zone}, "time zone") for zone in ["", "Asia", "../x", "\x00"]),
    ],
)
def test_wrong_fields_are_named(client, fields, message):
    assert message in refusal(client.post("/predict", json=fields), 422)


@pytest.mark.parametrize("route", ["/predict", "/model/parse", "/explain"])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "it is empty"),
        (b'{"text": "a"', "line 1 column"),
        (b"text=a", "JSON"),
        (b'["a"]', "a JSON object"),
        (b'{"text": NaN}', "JSON"),
        (b'{"text": "a\\ud83d"}', "half of a surrogate pair"),
        (b'{"\\udc00": "a"}', "half of a surrogate pair"),
        (b'{"text": "\xed\xa0\xbd"}', "UTF-8"),
        ('{"text": "北京"}'.encode("gbk"), "UTF-8"),
        ('{"text": "a"}'.encode("utf-16"), "UTF-8"),
        pytest.param(b'{"text": ' + b"[" * 500_000, "recursion limit", id="deep"),
        pytest.param(b'{"text": ' + b"9" * 500_000 + b"}", "out of range", id="long number"),
    ],
)
def test_malformed_bodies_are_refused(client, route, body, message):
    assert message in refusal(client.post(route, content=body), 400)


def test_a_bom_and_any_content_type_are_accepted(client):
    form = {"content-type": "application/x-www-form-urlencoded"}  # What `curl -d` sends.
    response = client.post("/predict", content=codecs.BOM_UTF8 + b'{"text": "a"}', headers=form)
    assert response.json()["text"] == "a"


def test_the_limit_on_a_body_holds_with_and_without_a_length(client):
    largest = b'{"text": "a"}'.ljust(schemas.MAX_BODY_BYTES)
    for wrap in (bytes, lambda body: iter([body[:70_000], body[70_000:]])):
        assert client.post("/predict", content=wrap(largest)).status_code == 200
        too_large = client.post("/predict", content=wrap(largest + b" "))
        assert "at most 1,048,576 bytes" in refusal(too_large, 413)


@pytest.mark.parametrize(
    "start",
    [
        b"content-length: 99999999999\r\n\r\n",
        b"transfer-encoding: chunked\r\n\r\nffffffff\r\n" + b" " * (schemas.MAX_BODY_BYTES + 1),
    ],
    ids=["length", "chunked"],
)
def test_a_large_body_is_refused_before_it_ends(client, start):
    with client.connect() as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nhost: localhost\r\n" + start)
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (b"GET /health HTTP/1.1\r\nx: ".ljust(server.MAX_HEAD_BYTES + 1, b"a"), 431),
        (b"\x16\x03\x01 a TLS greeting", 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 400),
    ],
    ids=["endless header", "TLS", "CONNECT"],
)
def test_what_is_not_a_request_is_refused(client, sent, code):
    with client.connect() as connection:
        connection.sendall(sent)
        assert json.loads(read_to_end(connection).partition(b"\r\n\r\n")[2])["code"] == code


@pytest.mark.parametrize("sent", [0, 30, -1])
def test_a_request_that_stops_arriving_is_closed(client, monkeypatch, caplog, sent):
    monkeypatch.setattr(server, "ARRIVAL_SECONDS", 0.05)
    with client.connect() as connection:
        connection.sendall(request_bytes({"text": "a"})[:sent])
        assert read_to_end(connection) == b""
    assert not caplog.records


def test_an_offer_of_http2_is_passed_over(client):
    offer = ["connection: Upgrade, HTTP2-Settings", "upgrade: h2c", "http2-settings: AAEAAEAA"]
    sent = [request_bytes({"text": text}, *offer) for text in ("first", "second")]
    with client.connect() as connection:
        connection.sendall(b"".join(sent) + request_bytes({"text": "last"}, "connection: close"))
        answers = read_to_end(connection).split(b'{"text":"')[1:]
    assert [answer.partition(b'"')[0] for answer in answers] == [b"first", b"second", b"last"]


def test_unknown_routes_and_methods_have_the_same_errors(client):
    assert "/docs" in refusal(client.get("/nothing"), 404)
    refusal(client.get("/static/..%2fapp.py"), 404)
    wrong = client.get("/predict")
    refusal(wrong, 405)
    assert wrong.headers["allow"] == "POST"


def test_no_sentence_or_token_reaches_the_log_or_the_metrics(caplog, capfd, monkeypatch):
    caplog.set_level(logging.DEBUG, "recurra")
    caplog.set_level(logging.INFO, "uvicorn")
    with serving(token="sesame") as client:
        client.params = {"token": "sesame"}
        client.ask(text="fly to hush")
        client.ask("/model/parse", text='/hush{"hush": 1}')
        client.post("/predict", json={"text": "a", "timezone": "hush"})
        client.get("/hush")

        def fail(texts, **_):
            raise KeyError(texts[0])

        monkeypatch.setattr(client.watcher.current.model, "predict", fail)
        assert "hush" not in refusal(client.post("/predict", json={"text": "hush"}), 500)
        told = client.get("/metrics").text + caplog.text + "".join(capfd.readouterr())
    assert "failed with KeyError" in told
    assert "hush" not in told
    assert "sesame" not in told


def test_metrics_count_requests_texts_and_intents():
    with serving() as client:
        client.ask(texts=["fly to Bern", "weather in Oslo", "qzx vvk"])
        client.ask("/model/parse", text="fly to Ulm")
        client.post("/predict", json={})
        assert client.metric("recurra_requests_total", route="/predict", status="200") == 1
        assert client.metric("recurra_requests_total", route="/predict", status="422") == 1
        assert client.metric("recurra_request_duration_seconds_count", route="/predict") == 2
        assert client.metric("recurra_texts_total") == 4
        assert client.metric("recurra_intents_total", intent="book") == 2
        assert client.metric("recurra_out_of_scope_total") == 1
