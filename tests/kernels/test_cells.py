"""Generated CPU kernels against the interpreter and PyTorch's autograd."""

from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from recurra.graph.layouts import Layout
from recurra.graph.rewrites import with_recurrent_dropout
from recurra.kernels import batches
from recurra.kernels.buffers import Product
from recurra.kernels.cpu import jit, kernel, target, workload
from recurra.kernels.plan import describe, plan_training
from recurra.nn.backends import cpu, eager
from recurra.nn.backends.base import Call
from support.cells import NAMES, graphs, random_cell
from support.comparison import TOLERANCE, check_backend, random_operands, results_and_gradients


@pytest.mark.parametrize("name", NAMES)
def test_every_cell(name):
    check_backend(cpu, graphs(5, 19)[name], [4, 9, 0, 1, 9, 2, 7, 3])


@pytest.mark.parametrize("training", [False, True])
def test_the_comparison_notices_a_missing_result(training):
    def run(call, operands):
        results = eager.run(call, operands)
        return results[:-1] if operands.inputs[0].requires_grad == training else results

    with pytest.raises(AssertionError, match=r"expected \d+ results"):
        check_backend(SimpleNamespace(run=run), graphs(2, 3)["lstm"], [2, 1])


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize("name", ["elman", "lstm", "gru", "normalised_lstm"])
def test_every_vector_width(name, lanes, monkeypatch):
    monkeypatch.setattr(cpu, "host", lambda dtype: target.host(dtype).with_lanes(lanes))
    # One sequence ends at each step, so every height of tile is used.
    check_backend(cpu, graphs(21, 70)[name], list(range(9)))


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    sizes=st.tuples(st.integers(1, 20), st.integers(1, 40)),
    lengths=st.lists(st.integers(0, 6), min_size=1, max_size=9),
    directions=st.sampled_from([1, 2]),
    dropout=st.booleans(),
)
def test_random_cells(seed, sizes, lengths, directions, dropout):
    graph = random_cell(seed).trace(*sizes)
    graph = with_recurrent_dropout(graph) if dropout else graph
    check_backend(cpu, graph, lengths, directions=directions)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_many_shards_blocks_and_slabs(threads, monkeypatch):
    monkeypatch.setattr(kernel.threads, "available", lambda: threads)
    lengths = torch.randint(0, 12, (101,), generator=torch.Generator().manual_seed(0)).tolist()
    check_backend(cpu, graphs(3, 205)["elman"], lengths)


def test_bfloat16_products(monkeypatch):
    backend = SimpleNamespace(
        run=lambda call, given: cpu.run(call._replace(dtype="bfloat16"), given)
    )
    monkeypatch.setitem(TOLERANCE, torch.float32, 2e-2)
    # An odd number of tokens, and of rows in the stacked matrices.
    check_backend(backend, graphs(21, 101)["gru"], [*range(24), 1])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_results_are_the_same_packed_or_in_place_and_alone_or_in_teams(dtype, monkeypatch):
    batch = batches.end_to_end(30, [3, 1, 2] * 5)
    call = Call(Layout.of(graphs(21, 101)["gru"]), 2, batch, dtype=dtype)
    monkeypatch.setattr(workload, "_FEWEST_ROWS", 99)
    monkeypatch.setattr(workload, "_CACHED_WORDS", 0)
    found = []
    for reads, count in ((0, 1), (99, 1), (0, 6), (99, 6)):
        monkeypatch.setattr(workload, "_READS_IN_PLACE", reads)
        monkeypatch.setattr(kernel.threads, "worth_waking", lambda _, count=count: count)
        found.append(results_and_gradients(cpu.run, call, random_operands(call), torch.float32))
    assert all(all(map(torch.equal, found[0], other)) for other in found[1:])


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    ("other", "instruction"), [(target.AVX512, "vfmadd231ps"), (target.NEON, "fmla")]
)
def test_other_processors_get_their_own_vector_code(other, instruction, backward):
    module = kernel.generate(plan_training(graphs(5, 70)["lstm"]), other, backward=backward)
    register = "zmm" if other.is_x86 else ".4s"
    lines = jit.assembly(module).splitlines()
    assert any(instruction in line and register in line for line in lines)
    assert jit.object_code(module).startswith(b"\x7fELF")


def test_products_are_merged_and_leave_the_loop():
    plan = plan_training(graphs(3, 4)["lstm"])

    def products(stages):
        return [stage.weights for stage in stages if isinstance(stage, Product)]

    of_x, of_h = [("W_i", "W_f", "W_g", "W_o")], [("U_i", "U_f", "U_g", "U_o")]
    assert products(plan.forward.before) == products(plan.backward.after) == of_x
    assert products(plan.forward.step) == products(plan.backward.step) == of_h
    assert "state.h @ [U_i U_f U_g U_o].T" in describe(plan.forward)
