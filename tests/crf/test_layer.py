import pickle

import numpy as np
import pytest
import torch
import torchcrf
from torch.nn.utils.rnn import pad_sequence

from recurra.kernels.cpu.crf import CRFError
from recurra.nn.crf import CRF
from support.crf import assert_close, bio

LENGTHS = [6, 1, 11, 4]


def problem(tags=5, constrained=True):
    torch.manual_seed(0)
    crf = CRF(tags, *bio(tags)) if constrained else CRF(tags)
    for parameter in crf.parameters():
        torch.nn.init.normal_(parameter)
    path = crf.decode(9 * torch.randn(sum(LENGTHS), tags), LENGTHS)
    return crf, torch.randn(sum(LENGTHS), tags, requires_grad=True), path


def results(crf, emissions, path):
    losses = crf(emissions, path, LENGTHS)
    return losses.detach(), *torch.autograd.grad(losses.sum(), [emissions, *crf.parameters()])


@pytest.mark.parametrize("tags", [3, 17, 161])
def test_against_pytorch_crf(tags):
    crf, emissions, path = problem(tags, constrained=False)
    peer = torchcrf.CRF(tags).double()
    theirs = [peer.transitions, peer.start_transitions, peer.end_transitions]
    for their, our in zip(theirs, crf.parameters(), strict=True):
        their.data.copy_(our)
    padded, padded_path, mask = (
        pad_sequence(tensor.split(LENGTHS))
        for tensor in (emissions.double(), path, torch.ones_like(path, dtype=torch.bool))
    )
    losses = -peer(padded, padded_path, mask, reduction="none")
    expected = losses.detach(), *torch.autograd.grad(losses.sum(), [emissions, *theirs])
    for ours, truth in zip(results(crf, emissions, path), expected, strict=True):
        assert_close(ours.numpy(), truth.numpy())
    best = crf.decode(emissions, torch.tensor(LENGTHS))
    assert [part.tolist() for part in best.split(LENGTHS)] == peer.decode(padded, mask)


def test_forbidden_weights_count_for_nothing():
    crf, emissions, path = problem()
    before = results(crf, emissions, path)
    crf.transitions.data[~crf.allowed_transitions] = 1e6
    crf.start.data[~crf.allowed_start] = torch.nan
    torch.testing.assert_close(results(crf, emissions, path), before, rtol=0, atol=0)
    assert not before[2][~crf.allowed_transitions].any()
    assert not before[3][~crf.allowed_start].any()


def test_weights_are_never_stale():
    crf, emissions, _ = problem()
    crf.decode(emissions, LENGTHS)
    crf.transitions.data[3, 3] = 1000
    assert crf.decode(emissions, LENGTHS)[:6].tolist() == [3] * 6
    assert crf(emissions, [3] * 22, LENGTHS)[0] == 0


def test_backward_can_be_repeated_after_the_arguments_change():
    crf, emissions, path = problem()
    expected = results(crf, emissions, path)[1]
    loss = crf(emissions, path, LENGTHS).sum()
    path.fill_(10**9)
    emissions.data.zero_()
    for _ in range(2):
        assert torch.equal(torch.autograd.grad(loss, emissions, retain_graph=True)[0], expected)


@pytest.mark.parametrize("lengths", [[], [0, 0]])
def test_no_tokens(lengths):
    crf = CRF(5)
    losses = crf(torch.zeros(0, 5), [], lengths)
    losses.sum().backward()
    assert losses.tolist() == lengths
    assert not crf.transitions.grad.any()


def test_autocast_computes_in_float32():
    crf, emissions, path = problem()
    narrow = emissions.detach().bfloat16().requires_grad_()
    expected = results(crf, narrow.float(), path)
    with torch.autocast("cpu"):
        actual = results(crf, narrow, path)
    torch.testing.assert_close(actual, (expected[0], expected[1].bfloat16(), *expected[2:]))


def test_it_pickles_after_use():
    crf, emissions, path = problem()
    expected = results(crf, emissions, path)
    torch.testing.assert_close(results(pickle.loads(pickle.dumps(crf)), emissions, path), expected)


# Dynamo gives this warning to itself whenever it resumes after code that it leaves alone.
@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
def test_inside_torch_compile():
    crf, emissions, path = problem()
    compiled = torch.compile(crf, backend="eager")
    torch.testing.assert_close(results(compiled, emissions, path), results(crf, emissions, path))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_on_cuda():
    crf, emissions, path = problem()
    expected, best = results(crf, emissions, path), crf.decode(emissions, LENGTHS)
    actual = results(crf.cuda(), emissions.cuda(), path.cuda())
    torch.testing.assert_close(actual, [tensor.cuda() for tensor in expected])
    assert torch.equal(crf.decode(emissions.cuda(), torch.tensor(LENGTHS).cuda()), best.cuda())


def test_a_second_derivative_is_refused():
    crf, emissions, path = problem()
    with pytest.raises(CRFError, match="no second derivative"):
        torch.autograd.grad(crf(emissions, path, LENGTHS).sum(), emissions, create_graph=True)


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ([0, 2, 2], "starts with tag 2"),
        ([0, 0, 2], "has tag 2 after tag 0"),
        ([0, 0, 1], "ends with tag 1"),
    ],
)
def test_tags_that_break_the_constraints(path, fault):
    crf = CRF(3, *bio(3), allowed_end=torch.tensor([True, False, True]))
    with pytest.raises(CRFError, match=f"sentence 2 {fault}"):
        crf(torch.zeros(3, 3), path, [1, 0, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CRF(0), "at least one tag"),
        (lambda: CRF(3, np.ones(3, bool)), r"allowed_transitions as torch.bool \[3, 3\]"),
        (lambda: CRF(3, allowed_end=[0, 1, 2]), r"allowed_end .* got torch.int64 \[3\]"),
        (lambda: CRF(3)(torch.zeros(1, 3).double(), [0], [1]), "emissions .* got torch.float64"),
        (lambda: CRF(3).double()(torch.zeros(1, 3), [0], [1]), "weights .* got torch.float64"),
        (lambda: CRF(3).decode(np.zeros((1, 3), "f"), [1]), "got ndarray"),
        (lambda: CRF(3)(torch.zeros(2, 1, 3), [0, 0], [2]), "laid end to end"),
        (lambda: CRF(3)(torch.zeros(2, 3), [0, 3], [2]), "token 1 has 3"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(CRFError, match=message):
        call()
