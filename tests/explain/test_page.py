"""The page in Chromium. The fixture `opened` also fails on any request or console error."""

import numpy as np

from recurra.explain import page as make_page
from recurra.explain import policy
from support.pages import content, drawn, language_model, recurrent_model
from support.slot_models import example, train, travel, travel_model

TEXT = "leave oslo on friday"
ATTACK = "</script><img src=x onerror=alert(1)><!--$style"


def strengths(page):
    return page.locator(".token").evaluate_all(
        "all => all.map(node => (node.classList.contains('against') ? -1 : 1)"
        " * node.style.getPropertyValue('--strength'))"
    )


def assert_tinted_by(page, answer):
    influence = answer["influence"]
    expected = influence / max(np.log(3), np.abs(influence).max())
    np.testing.assert_allclose(strengths(page), expected, atol=1e-5)


def test_clicking_chooses_the_answer_that_is_explained(opened):
    page, found = opened(travel_model(), TEXT), content(travel_model(), TEXT)
    assert page.locator(".slot .name").all_inner_texts() == ["from", "departure"]
    assert_tinted_by(page, found["places"][3][0])
    page.click("button.token:has-text('oslo')")
    assert page.inner_text(".verdict").startswith("from gets")
    assert_tinted_by(page, found["places"][1][0])
    page.locator(".answer").nth(1).click()
    assert_tinted_by(page, found["places"][1][1])
    page.click(".intent")
    assert page.inner_text(".verdict").startswith("book gets")
    assert_tinted_by(page, found["intent"][0])


def test_the_keyboard_reaches_tokens_answers_directions_and_units(opened):
    page, found = opened(travel_model(), TEXT), content(travel_model(), TEXT)
    for key in ["Tab", "ArrowLeft", "ArrowLeft", "Tab", "ArrowDown"]:
        page.keyboard.press(key)
    assert_tinted_by(page, found["places"][1][1])
    for key in ["Tab", "ArrowRight", "Tab", *["ArrowUp"] * 32, "ArrowDown", "ArrowRight"]:
        page.keyboard.press(key)
    assert "right to left" in page.inner_text(".notes")
    for name in "ifgoch":
        units, values = drawn(found["panels"][1], name)
        label, _, value = page.inner_text(f"[data-name={name}] .readout").partition(": ")
        assert label == f"unit {units[1]} at on"
        assert abs(float(value.replace("−", "-")) - values[2, 1]) <= 0.005


def test_a_heat_map_has_its_values_colours_in_both_themes(opened):
    page = opened(travel_model(), TEXT)
    _, values = drawn(content(travel_model(), TEXT)["panels"][0], "f")
    read = """canvas => {
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        return [...copy.getImageData(0, 0, canvas.width, canvas.height).data];
    }"""
    for scheme, sign in [("light", -1), ("dark", 1)]:
        page.emulate_media(color_scheme=scheme)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        pixels = np.reshape(page.eval_on_selector("[data-name=f] canvas", read), (-1, 4))
        assert sign * np.corrcoef(pixels[:, :3].sum(1), values.T.ravel())[0, 1] > 0.98


def test_a_long_text_fits_a_narrow_screen(opened, tab):
    tab.page.set_viewport_size({"width": 320, "height": 640})
    page = opened(travel_model(), "fly to 台北 👩‍👩‍👧 " * 8 + "x" * 500)
    assert page.locator(".word").all_inner_texts()[:5] == ["fly", "to", "台", "北", "👩‍👩‍👧"]
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_a_model_without_a_cell_says_so(opened):
    page = opened(travel_model(cell="none"), TEXT)
    assert "reads each token by itself" in page.inner_text("main")
    assert page.locator("canvas").count() == 0


def test_texts_and_the_models_names_stay_text(opened):
    slot = {"slot": ATTACK, "start": 3, "end": 7}
    data = [
        {"text": f"to {city}", "intent": ATTACK, "slots": [slot]}
        for city in ("oslo", "bern", "lima")
    ]
    model = train(data, hidden=8)
    page = opened(model, f"to oslo {ATTACK} \u202e\x1b\udc80")
    assert page.inner_text("h1") == rf"to oslo {ATTACK} \u202e\u001b\udc80"
    assert page.inner_text(".intent bdi") == page.locator(".name").first.inner_text() == ATTACK
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_the_policy_stops_a_script_that_was_slipped_in(tab):
    html = make_page(travel_model(), TEXT)
    assert policy() in html
    tab.page.set_content(html.replace("</body>", "<script>document.title = 'ran'</script>"))
    assert tab.page.title() == f"{TEXT} · Recurra"
    (problem,) = tab.problems
    assert "Content Security Policy" in problem


def test_a_model_of_intents_alone_explains_its_intent(opened):
    model = train([example(each["text"], each["intent"]) for each in travel()], epochs=2)
    page = opened(model, "weather in oslo")
    assert page.locator("button.token").count() == 0
    assert page.inner_text(".verdict").startswith("weather gets")


def test_clicking_a_token_explains_it_by_the_earlier_ones_alone(opened):
    page = opened(language_model(ngram=5), "oh i grew up in 中国 and i speak")
    assert page.inner_text(".verdict").startswith("中文 gets")
    assert page.locator(".token .unknown").all_inner_texts() == ["oh"]
    assert "sees only the last 4 tokens" in page.inner_text("main")
    page.click("button.token:has(.word:text-is('up'))")
    assert set(page.locator(".influences tbody bdi").all_inner_texts()) <= {"oh", "i", "grew"}
    assert page.inner_text(".answer[aria-pressed=true] small") == "in the text"


def test_each_layer_has_a_tab(opened):
    page = opened(recurrent_model(), "i speak")
    page.click("text=Layer 2")
    assert "the layer below" in page.inner_text(".notes")
    assert page.locator(".variable canvas").count() == 6
