import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=20_000)


def ask(page, text):
    page.fill("#text", text)
    page.press("#text", "Enter")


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

    markup = "qzx <img src=x onerror=alert(1)> vvk"
    ask(page, markup)
    expect(page.locator("#sentence")).to_have_text(markup)
    ask(page, "qzx vvk")
    expect(page.locator("#note")).to_contain_text("Out of scope")
    assert tab.problems == []
    assert stayed_home(tab, client)

    ask(page, "a" * 20_001)
    expect(page.locator("#error")).to_contain_text("at most 20,000 characters")
    expect(page.locator("#result")).to_be_hidden()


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
    ask(page, "a cup of ___ please")
    expect(page.locator("#sentence")).to_have_text("a cup of tea please")
    page.fill("#choices", "cake, slice")
    expect(page.locator("#ranking li > :first-child")).to_have_text(["cake", "slice"])
    assert tab.problems == []


def test_the_api_reference_loads_nothing_from_outside(tab, locked):
    tab.page.goto(f"{locked.url}/docs")
    expect(tab.page.get_by_text("/model/parse")).to_be_visible()
    assert tab.problems == []
    assert stayed_home(tab, locked)
