"""Layers on CUDA tensors, as training code uses them."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence

from support.gpus import ON_GPU

triton = pytest.importorskip("triton")

import recurra.nn  # noqa: E402
from recurra.nn.backends import gpu  # noqa: E402
from support.comparison import assert_close  # noqa: E402

pytestmark = ON_GPU


@pytest.fixture(params=[32, 256], ids=["per-sequence", "cooperative"])
def layer(request):
    torch.manual_seed(0)
    return recurra.nn.Recurrent("peephole", 16, request.param, bidirectional=True, device="cuda")


def random_input(steps=6, size=5):
    return torch.randn(steps, size, 16, device="cuda", requires_grad=True)


def step(layer, x, **options):
    """The output, then all gradients."""
    output, (_, c) = layer(x, **options)
    loss = output.square().sum() + c.sum()
    return [output.detach(), *torch.autograd.grad(loss, [x, *layer.parameters()])]


def assert_right(found, layer, x, dtype=torch.float32, **options):
    exact = copy.deepcopy(layer).double()
    expected = step(exact, x.detach().double().requires_grad_(), **options)
    assert exact.last_path == "pytorch: no kernels for torch.float64"
    for ours, truth in zip(found, expected, strict=True):
        assert_close(ours, truth, dtype)


def test_long_sequences_give_the_same_right_result_every_time(layer):
    x = random_input(300, 12)
    found = step(layer, x)
    assert layer.last_path == "gpu kernels"
    assert_right(found, layer, x)
    for _ in range(20):
        assert all(map(torch.equal, step(layer, x), found))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_keeps_results_and_gradients_in_float32(layer, dtype):
    x = random_input()
    with torch.autocast("cuda", dtype):
        found = step(layer, x, lengths=[6, 2, 0, 3, 6])
        layer(x.to(dtype))
    assert layer.last_path == "gpu kernels"
    assert {tensor.dtype for tensor in found} == {torch.float32}
    assert_right(found, layer, x, torch.bfloat16, lengths=[6, 2, 0, 3, 6])


def test_heads_and_a_stabiliser_under_autocast():
    torch.manual_seed(0)
    layer, x = recurra.nn.Recurrent("slstm", 16, 512, device="cuda"), random_input()
    with torch.autocast("cuda", torch.bfloat16):
        output = layer(x)[0]
    expected = copy.deepcopy(layer).double()(x.double())[0]
    assert_close(output, expected, torch.bfloat16)
    gradients = (torch.autograd.grad(y.square().sum(), x)[0] for y in (output, expected))
    assert_close(*gradients, torch.bfloat16)


def test_tf32_may_be_switched_off_between_the_passes(layer):
    x = random_input()
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        output, (_, c) = layer(x)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
    gradients = torch.autograd.grad(output.square().sum() + c.sum(), [x, *layer.parameters()])
    assert_right([output, *gradients], layer, x, torch.bfloat16)


def test_new_lengths_and_batch_sizes_compile_nothing(layer, monkeypatch):
    step(layer, random_input())
    compiled = []
    monkeypatch.setattr(
        triton.knobs.runtime, "jit_cache_hook", lambda **k: compiled.append(k["repr"])
    )
    for steps, size in [(1, 1), (16, 16), (33, 3)]:
        step(layer, random_input(steps, size))
        step(layer, random_input(steps, size), lengths=[1] * size)
    assert not compiled


def test_weights_changed_behind_autograds_back_are_seen(layer):
    x = random_input()
    step(layer, x)
    for parameter in layer.parameters():
        parameter.data.mul_(0.5)
    assert_right(step(layer, x), layer, x)


def test_two_forward_passes_and_a_retained_graph(layer):
    x = random_input()
    output, (_, c) = layer(x)
    layer(random_input(9, 2))
    loss = output.square().sum() + c.sum()
    for _ in range(2):
        gradients = torch.autograd.grad(loss, [x, *layer.parameters()], retain_graph=True)
        assert_right([output, *gradients], layer, x)


def test_streams_that_compete_for_the_multiprocessors(layer):
    inputs = [random_input(100, 16) for _ in range(6)]
    expected = [step(layer, x) for x in inputs]
    torch.cuda.synchronize()
    found = []
    for x in inputs:
        with torch.cuda.stream(torch.cuda.Stream()):
            found.append(step(layer, x))
    torch.cuda.synchronize()
    for ours, truth in zip(found, expected, strict=True):
        assert all(map(torch.equal, ours, truth))


@pytest.mark.parametrize("lengths", [None, [6, 2, 0, 3, 6]], ids=["full", "ragged"])
def test_inside_a_users_cuda_graph(layer, lengths):
    x, graph = random_input(), torch.cuda.CUDAGraph()
    step(layer, x, lengths=lengths)
    with torch.cuda.graph(graph):
        found = step(layer, x, lengths=lengths)
    for _ in range(2):
        for tensor in (x, *layer.parameters()):
            tensor.data.mul_(0.7)
        graph.replay()
        assert_right(found, layer, x, lengths=lengths)


def test_nan_reaches_its_own_sequence_and_no_other(layer):
    x = random_input().detach()
    x[2, 1, 0] = torch.nan
    forward = layer(x)[0][..., : layer.hidden_size]
    assert forward[2:, 1].isnan().all()
    assert forward.isnan().sum() == forward[2:, 1].numel()


def test_second_derivatives_and_an_output_changed_in_place(layer):
    def penalty(layer, x):
        (gradient,) = torch.autograd.grad(layer(x)[0].mul_(2).sum(), x, create_graph=True)
        return torch.autograd.grad(gradient.square().sum(), x)[0]

    x = random_input()
    assert_close(penalty(layer, x), penalty(copy.deepcopy(layer).double(), x.double()))


def test_torch_compile_leaves_the_kernels_alone(layer):
    x = random_input()
    assert all(map(torch.equal, step(torch.compile(layer, backend="aot_eager"), x), step(layer, x)))


def test_without_triton_pytorch_runs_the_cell(layer, monkeypatch):
    monkeypatch.setattr(gpu, "_HAS_TRITON", False)
    x = random_input()
    assert_right(step(layer, x), layer, x)
    assert layer.last_path.startswith("pytorch: Triton is missing")


def test_an_input_left_on_the_cpu_is_reported(layer):
    with pytest.raises(ValueError, match="on cpu"):
        layer(torch.randn(2, 2, 16))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("name", "hidden"), [("LSTM", 32), ("LSTM", 256), ("GRU", 256)])
def test_drop_ins_match_pytorch(name, hidden, packed, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    ours, stock = (getattr(nn, name)(16, hidden, 2, device="cuda") for nn in (recurra.nn, torch.nn))
    ours.load_state_dict(stock.state_dict())

    def run(layer, x):
        given = pack_padded_sequence(x, [3, 200, 50], enforce_sorted=False) if packed else x
        output = layer(given)[0].data if packed else layer(given)[0]
        return [output, *torch.autograd.grad(output.square().sum(), [x, *layer.parameters()])]

    x = random_input(200, 3)
    for found, truth in zip(run(ours, x), run(stock.double(), x.double()), strict=True):
        assert_close(found, truth)


def test_a_model_trained_on_the_gpu_predicts_on_the_cpu(tmp_path, monkeypatch):
    def recurra(*arguments):
        command = [sys.executable, "-m", "recurra", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    data, model = Path(__file__).parents[2] / "examples/booking/en.yml", tmp_path / "m.recurra"
    recurra("train", "slots", data, "-o", model, "--device", "cuda")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    answer = json.loads(recurra("predict", model, "a ticket from Boston to Taipei", "--json"))
    found = {slot["slot"]: slot["text"] for slot in answer["slots"]}
    assert found == {"origin": "Boston", "destination": "Taipei"}
