"""The generated kernels in Triton's interpreter, whose products are right only in float32."""

from dataclasses import replace
from itertools import product

import pytest
import torch

pytest.importorskip("triton", minversion="3.9", reason="needs Triton's interpreter")

from recurra.cells import find, pytorch
from recurra.graph import cell, tanh, where
from recurra.graph.layouts import Layout
from recurra.kernels import batches
from recurra.kernels.gpu import tiling
from recurra.kernels.gpu.codegen import Launcher
from recurra.kernels.gpu.kernel import Setting, for_call
from recurra.kernels.gpu.tiling import Cooperative, PerSequence
from recurra.nn.backends import eager, gpu
from recurra.nn.backends.base import Call, Operands
from support import cells, triton_interpreter
from support.comparison import assert_close, check_backend, random_operands, results_and_gradients

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the real GPU runs these kernels")

GRAPHS = cells.graphs(5, 11)
# Tiny, so that these sizes take both held and streamed weights.
PER_SEQUENCE = PerSequence(warps=4, depth=4, held=600)
COOPERATIVE = Cooperative(
    2, rows=16, warps=4, slices=4, stages=2, staged=4096, held=0, precision="ieee", itemsize=4
)


@pytest.fixture(autouse=True)
def use(monkeypatch):
    def use(chosen):
        monkeypatch.setattr(tiling, "choose", lambda *_: chosen)

    triton_interpreter.install(monkeypatch)
    monkeypatch.setattr(gpu, "properties", lambda _: tiling.Gpu(4, 100_000))
    use(PER_SEQUENCE)
    return use


def compare(call):
    operands = random_operands(call)
    expected = results_and_gradients(eager.run, call, operands, torch.float64)
    actual = results_and_gradients(gpu.run, call, operands, torch.float32)
    for ours, truth in zip(actual, expected, strict=True):
        assert_close(ours, truth, floor=0.1)
    return actual


@pytest.mark.parametrize("name", cells.NAMES)
def test_one_program_for_each_sequence(name):
    check_backend(gpu, GRAPHS[name], [3, 0, 1], directions=1 + (name in ("peephole", "odd-wiring")))


@pytest.mark.parametrize(
    "name", ["mlstm", "projected", "every-operation", "gru-original-dropout", "current"]
)
def test_a_group_that_shares_the_columns(name, use):
    use(COOPERATIVE)
    check_backend(gpu, GRAPHS[name], [1, 0, 3], directions=1)


def test_the_host_code_takes_products_of_another_16_bit_dtype(monkeypatch):
    """As for bfloat16 parameters under autocast's default. Meta tensors check `mm`'s dtypes."""
    monkeypatch.setattr(Launcher, "__call__", lambda *_: None)
    batch = batches.padded(3, 2, None, batch_first=False)
    call = Call(Layout.of(GRAPHS["gru"]), 1, batch, dtype="float16")
    operands = Operands(
        *([t.to("meta", torch.bfloat16).requires_grad_() for t in g] for g in random_operands(call))
    )
    with torch.no_grad():
        results, saved = gpu.forward(call, operands, True)
        gradients = gpu.backward(call, operands, True, saved, results)
    assert {gradient.dtype for gradient in gradients.flat()} == {torch.bfloat16}


def test_a_group_that_holds_its_weights_and_takes_several_chunks(use):
    use(replace(COOPERATIVE, staged=0, held=100_000))
    check_backend(gpu, find("gru").trace(3, 20), [2, 1], directions=1)


def test_more_groups_than_fit_at_once_run_in_several_launches(use):
    use(replace(COOPERATIVE, slices=1, rows=2))
    check_backend(gpu, GRAPHS["elman"], [1, 3, 2])


@pytest.mark.parametrize("seed", range(3))
def test_random_wiring(seed):
    check_backend(gpu, cells.random_cell(seed).trace(3, 1 + 3 * seed), [2, 1], directions=1)


def test_matrices_without_a_gradient_beside_one_that_has_one():
    @cell(state="h")
    def gated(w, x, h):
        return where(w.a(h) > w.b(h), tanh(w.c(x, h)), h)

    check_backend(gpu, gated.trace(3, 4), [3], directions=1)


@pytest.mark.parametrize(
    "batch",
    [
        batches.padded(3, 2, None, batch_first=False),
        batches.padded(3, 2, None, batch_first=True),
        batches.padded(3, 2, [1, 2], batch_first=True),
        batches.end_to_end(4, [1, 0, 3]),
        batches.packed(4, [2, 1, 1], [1, 0]),
        batches.packed(4, [2, 2], [1, 0]),
    ],
)
def test_every_arrangement_of_rows(batch):
    compare(Call(Layout.of(GRAPHS["elman"]), 2, batch))


@pytest.mark.parametrize("used", range(3))
def test_results_that_the_loss_leaves_out(used):
    call = Call(Layout.of(GRAPHS["lstm"]), 1, batches.end_to_end(2, None))
    operands = random_operands(call)
    expected, actual = (
        results_and_gradients(lambda *given, b=b: b.run(*given)[used : used + 1], call, operands, d)
        for b, d in ((eager, torch.float64), (gpu, torch.float32))
    )
    for ours, truth in zip(actual, expected, strict=True):
        assert_close(ours, truth, floor=0.1)


def test_a_batch_without_tokens_keeps_its_states():
    check_backend(gpu, GRAPHS["lstm"], [0, 0])


def test_pytorchs_stacked_parameters_get_gradients_of_their_own():
    layout = pytorch.layout("RNN_TANH", 3, 4, True, 0)
    *_, d_bias_ih, d_bias_hh = compare(Call(layout, 1, batches.end_to_end(2, None)))
    assert d_bias_ih.data_ptr() != d_bias_hh.data_ptr()
    compare(Call(pytorch.layout("GRU", 3, 4, True, 0), 1, batches.end_to_end(2, None)))


def test_an_operand_of_the_wrong_shape_never_reaches_a_kernel():
    call = Call(Layout.of(GRAPHS["elman"]), 1, batches.end_to_end(2, None))
    operands = random_operands(call)
    with pytest.raises(ValueError, match=r"state\.h must be .* \[1, 1, 11\], got \[1, 1, 3\]"):
        gpu.infer(call, operands._replace(states=[torch.zeros(1, 1, 3)]))
    with pytest.raises(ValueError, match=r"W_h must be .* \[11, 5\], got \[2\]"):
        gpu.infer(call, operands._replace(parameters=[torch.zeros(2)] * 3))


def test_a_group_always_fits_on_the_gpu(monkeypatch):
    monkeypatch.undo()
    card = tiling.Gpu(132, 232_448)
    for directions, size in product((1, 2), (1, 64, 4096)):
        for hidden in (200, 650, 2200, tiling.widest_possible(card, directions)):
            key = Layout.of(find("gru").trace(1, hidden)).key
            group = tiling.choose(key, directions, size, card, 4, False)
            assert group.members * directions <= card.processors


@pytest.mark.parametrize("chosen", [PER_SEQUENCE, COOPERATIVE])
def test_no_name_from_a_cell_becomes_code(chosen):
    key = Layout.of(find("peephole").trace(3, 4)).key
    renamed = key.replace("peep", "secret").replace('"c"', '"secret"').replace('"x"', '"secret_x"')
    assert renamed != key
    for host in for_call(renamed, Setting(chosen, 2, 4, mixed=False), True, True).code:
        for code in (host, *(launcher.code for launcher in host.launchers.values())):
            assert "secret" not in code.text()
