import pytest
import torch
from torch.nn.functional import cross_entropy, linear

from recurra.cells import find
from recurra.tasks.translate.beam_search import translate
from recurra.tasks.translate.network import Network, Shape, smoothed_loss
from recurra.tasks.translate.subwords import END, UNKNOWN
from support.comparison import assert_close

SOURCES = [[2, 3, 4, 5, 6, END], [4, END], [6, 2, 2, END]]


def network(cell="lstm", attention=True):
    torch.manual_seed(0)
    return Network(find(cell), Shape(32, 2, False, attention), 7, 6).eval()


@pytest.mark.parametrize(("cell", "attention"), [("lstm", True), ("lstm", False), ("gru", True)])
def test_the_search_scores_what_training_would(cell, attention):
    net = network(cell, attention)
    for source, best in zip(SOURCES, translate(net, SOURCES, 3, 1.0), strict=True):
        target = [*best.units, END]
        with torch.no_grad():
            outputs, _ = net.decode(net.encode(net.joined([source]), [len(source)]), [target])
            loss = cross_entropy(net.logits(outputs), torch.tensor(target))
        assert best.score == pytest.approx(-loss.item(), abs=1e-5)


def test_a_translation_is_never_unknown_empty_or_endless():
    net = network()
    net.bias.data[[UNKNOWN, END]] = 50.0
    assert [len(h.units) for h in translate(net, SOURCES, 2, 2.0)] == [1, 1, 1]
    net.bias.data[END] = -50.0
    found = translate(net, SOURCES, 2, 2.0)
    assert [len(h.units) for h in found] == [22, 14, 18]
    assert not any(UNKNOWN in h.units for h in found)


@pytest.mark.parametrize("tokens", [1, 1100])
def test_the_fused_loss_is_pytorchs(tokens):
    torch.manual_seed(0)
    leaves = [torch.randn(shape, requires_grad=True) for shape in ((tokens, 8), (30, 8), (30,))]
    targets = torch.randint(30, (tokens,))
    scores = linear(*(leaf.double() for leaf in leaves))
    expected = cross_entropy(scores, targets, reduction="sum", label_smoothing=0.1)
    actual = smoothed_loss(*leaves, targets, 0.1)
    assert_close(actual, expected)
    gradients = (torch.autograd.grad(3 * loss, leaves) for loss in (actual, expected))
    for found, wanted in zip(*gradients, strict=True):
        assert_close(found, wanted)
