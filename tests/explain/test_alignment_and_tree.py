"""The pages of translation and tree models, in Chromium."""

import numpy as np
import pytest

from recurra.explain import ExplainError, page
from support import translate_data, tree_data

ATTACK = "<img/src=x/onerror=alert>"


def test_a_piece_of_the_translation_shows_its_attention(opened):
    model, text = translate_data.trained(), "They want three cats in Taipei?"
    shown, truth = opened(model, text), model.align(text)
    assert shown.inner_text(".subtitle") == model.predict(text).translation
    assert shown.locator("span.token").all_inner_texts() == [p.strip() or "␣" for p in truth.source]
    assert shown.locator("button.token").count() == len(truth.target)

    def tints():
        read = "all => all.map(node => Number(node.style.getPropertyValue('--strength')))"
        return shown.locator("span.token").evaluate_all(read)

    shown.locator("button.token").nth(2).click()
    np.testing.assert_allclose(tints(), truth.weights[2], atol=1e-6)
    shown.press(".heatmap", "ArrowDown")
    np.testing.assert_allclose(tints(), truth.weights[3], atol=1e-6)


def test_every_node_stands_above_its_words_with_its_label(opened):
    model, text = tree_data.trained(), f"(pos (none not) (neg (none {ATTACK}) (none the) (pos 差)))"
    shown, truth = opened(model, text), model.predict(text)
    assert shown.locator(".node").all_text_contents() == [node.label for node in truth.nodes]
    assert shown.locator(".differs").count() == sum(n.label != n.given for n in truth.nodes) > 0
    read = "all => all.map(node => node.getBoundingClientRect()).map(b => [b.x + b.width / 2, b.y])"
    nodes, words = (shown.locator(kind).evaluate_all(read) for kind in (".node", ".leaf"))
    for node, (x, y) in zip(truth.nodes, nodes, strict=True):
        assert words[node.start][0] - 1 < x < words[node.end - 1][0] + 1
        assert node.parent is None or nodes[node.parent][1] < y
    shown.locator(".node").nth(1).click()
    shown.keyboard.press("ArrowRight")
    assert shown.locator(".leaf.within").all_text_contents() == [ATTACK, "the", "差"]
    assert shown.inner_text(".verdict").startswith(f"{ATTACK} the 差 gets the label")


def test_the_deepest_tree_that_fits_is_drawn(opened):
    shown = opened(tree_data.trained(), tree_data.deep_tree(299))
    assert shown.locator(".node").count() == 599
    with pytest.raises(ExplainError, match="at most 300 tokens"):
        page(tree_data.trained(), tree_data.deep_tree(300))
