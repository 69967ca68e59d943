import pytest

from support.servers import serving, write_model

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=20_000)


def ask(page, text):
    page.fill("#text", text)
    page.press("#text", "Enter")


def weight(page):
    return page.locator("#ranking li").first.evaluate("node => getComputedStyle(node).fontWeight")


def stayed_home(tab, client):
    return all(url.startswith((f"{client.url}/", "data:")) for url in tab.requests)


def test_slots_values_ranking_and_explanation(tab, client):
    page, text = tab.page, "🚕 leave NYC on friday"
    page.goto(client.url)
    page.fill("#text", text)  # Typing is enough.
    expect(page.locator("mark")).to_have_text(["NYC", "friday"])
    assert page.text_content("#sentence") == text
    assert page.locator("mark").first.get_attribute("data-slot") == "city:from"
    assert page.locator("#slots td").all_inner_texts()[:3] == ["city:from", "NYC", "New York"]
    ranking = [ranked["intent"] for ranked in client.ask(text=text)["ranking"]]
    assert page.locator("#ranking li > :first-child").all_inner_texts() == ranking

    page.click("#explain")
    expect(page.frame_locator("iframe").locator("svg, table").first).to_be_visible()
    page.click("dialog button")
    assert weight(page) == "600"

    markup = "qzx <img src=x onerror=alert(1)> vvk"
    ask(page, markup)
    expect(page.locator("#sentence")).to_have_text(markup)
    ask(page, "qzx vvk")
    expect(page.locator("#note")).to_contain_text("Out of scope")
    expect(page.locator("#verdict")).to_be_visible()
    assert weight(page) == "400"
    assert tab.problems == []
    assert stayed_home(tab, client)

    ask(page, "a" * 20_001)
    expect(page.locator("#error")).to_contain_text("at most 20,000 characters")
    expect(page.locator("#result")).to_be_hidden()


def test_a_question_can_be_chosen(tab, client):
    tab.page.goto(client.url)
    ask(tab.page, "Bern")
    with tab.page.expect_response(lambda got: "asked" in (got.request.post_data or "")) as answer:
        tab.page.select_option("#asked", "city")
    assert answer.value.json() == client.ask(text="Bern", asked=["city"])


def test_the_token_is_asked_for_or_taken_from_the_address(tab, locked):
    page = tab.page
    page.goto(locked.url)
    page.fill("#token", "guess")
    page.press("#token", "Enter")
    expect(page.locator("#error")).to_have_text("That is not the server's token.")
    page.fill("#token", "sesame")
    page.press("#token", "Enter")
    ask(page, "fly to Ulm")
    expect(page.locator("mark")).to_have_text("Ulm")
    assert not any("sesame" in url for url in tab.requests)

    page.goto(f"{locked.url}/?token=sesame")
    ask(page, "fly to Bern")
    expect(page.locator("mark")).to_have_text("Bern")
    assert page.url == f"{locked.url}/"


def test_a_language_model_fills_the_blank(tab, language):
    page = tab.page
    page.goto(language.url)
    expect(page.locator("#examples button").first).to_contain_text("___")
    ask(page, "a cup of ___ please")
    expect(page.locator("#sentence")).to_have_text("a cup of tea please")
    page.fill("#choices", "cake, slice")
    expect(page.locator("#ranking li > :first-child")).to_have_text(["cake", "slice"])
    page.click("#explain")
    expect(page.frame_locator("iframe").locator(".answer bdi")).to_have_text(["cake", "slice"])
    assert tab.problems == []


def test_the_api_references_example_suits_the_task(language):
    body = language.get("/openapi.json").json()["paths"]["/explain"]["post"]["requestBody"]
    assert "___" in body["content"]["application/json"]["example"]["text"]


def test_the_api_reference_loads_nothing_from_outside(tab, locked):
    tab.page.goto(f"{locked.url}/docs")
    expect(tab.page.get_by_text("/model/parse")).to_be_visible()
    assert tab.problems == []
    assert stayed_home(tab, locked)


def test_the_explanation_shows_every_time_and_leaves_no_history(tab, client):
    page = tab.page
    page.goto(client.url)
    ask(page, "fly to Ulm")
    entries = page.evaluate("history.length")
    for key in ("Escape", None, "Escape"):
        page.click("#explain")
        heading = page.frame_locator("iframe").locator("h1")
        expect(heading).to_be_in_viewport()
        heading.click()
        page.keyboard.press(key) if key else page.click("dialog button")
        expect(page.locator("dialog")).to_be_hidden()
    assert page.evaluate("history.length") == entries
    assert tab.problems == []


def test_the_page_outlasts_a_server_that_hangs_stops_and_changes(tab, language_file):
    page, held = tab.page, []
    page.clock.install()
    with serving() as first:
        page.goto(first.url)
        ask(page, "fly to Ulm")
        expect(page.locator("mark")).to_have_text("Ulm")
        page.route("**/predict", lambda route: held.append(route))
        ask(page, "a cup of ___")
        expect(page.locator("#busy")).to_be_visible()
        expect(page.locator("#result")).to_be_hidden()
    page.clock.fast_forward(2000)
    expect(page.locator("#error")).to_contain_text("does not answer")
    expect(page.locator("#model")).to_be_empty()
    page.unroute("**/predict")
    with serving(language_file, first.base_url.port):
        page.clock.fast_forward(2000)
        expect(page.locator("#sentence")).to_have_text("a cup of tea")
        expect(page.locator("#model")).to_have_text("words.recurra · language model")
        expect(page.locator("#error")).to_be_hidden()

        page.route("**/predict", lambda route: route.fulfill(content_type="text/html", body="<p>"))
        ask(page, "a slice")
        expect(page.locator("#error")).to_contain_text("does not answer")


def test_values_colours_and_errors_on_a_telephone(tab, tmp_path):
    page = tab.page
    page.set_viewport_size({"width": 390, "height": 700})
    dated = write_model(tmp_path / "m.recurra", kinds={"departure": "date", "people": "number"})

    def hue(slot):
        return page.locator(f"mark[data-slot='{slot}']").get_attribute("style")

    with serving(dated) as client:
        page.goto(client.url)
        expect(page.locator("#slot-names")).to_contain_text("departure date")
        ask(page, "leave NYC on may 3rd")
        expect(page.locator(".resolved").last).to_contain_text("-05-03")
        expect(page.locator(".unresolved")).to_have_count(0)
        cells = page.locator("#slots td:visible").all()
        assert all(sum(map(cell.bounding_box().get, ["x", "width"])) < 390 for cell in cells)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        hues = hue("city:from"), hue("departure")

        ask(page, "seat 31b for many")
        expect(page.locator(".unresolved")).to_have_text("unresolved number")
        assert hue("people") not in hues
        ask(page, "leave Bern on blursday")
        expect(page.locator(".unresolved")).to_have_text("unresolved date")
        assert (hue("city:from"), hue("departure")) == hues

        ask(page, "to oslo " * 200)
        expect(page.locator("#sentence")).to_contain_text("to oslo to oslo")
        page.click("#explain")
        expect(page.locator("dialog .failure")).to_be_in_viewport()


def test_an_example_to_try_and_half_typed_pinyin(tab, client):
    page = tab.page
    page.goto(client.url)
    expect(page.locator("#intent-names > *")).to_have_text(["book", "seat", "weather"])
    example = page.locator("#examples button").first
    text = example.inner_text()
    example.click()
    expect(page.locator("#sentence")).to_have_text(text)
    expect(page.locator("#verdict")).to_be_hidden()

    session = page.context.new_cdp_session(page)
    session.send("Input.imeSetComposition", {"text": "bei", "selectionStart": 3, "selectionEnd": 3})
    page.wait_for_timeout(400)
    session.send("Input.insertText", {"text": "北"})
    expect(page.locator("#sentence")).to_have_text(f"{text}北")
    assert sum(url.endswith("/predict") for url in tab.requests) == 2


def test_both_pages_work_below_a_proxys_prefix(tab):
    page = tab.page
    with serving(prefix="/bots/nlu") as client:
        page.goto(f"{client.url}/")
        ask(page, "fly to Ulm")
        expect(page.locator("mark")).to_have_text("Ulm")
        page.click("header a")
        page.get_by_text("/predict").first.click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response(f"{client.url}/predict") as answer:
            page.get_by_role("button", name="Execute").click()
        assert answer.value.ok
    assert tab.problems == []
    assert stayed_home(tab, client)
