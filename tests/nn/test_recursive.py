import pickle
import random

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from recurra import graph as g
from recurra.cells import find
from recurra.errors import ShapeError
from recurra.graph import CellError, cell, sigmoid, tanh
from recurra.graph.interpreter import evaluate
from recurra.kernels.batches import levels_of
from recurra.nn import Recursive
from recurra.nn.backends.eager import torch_operations
from support.comparison import assert_close


@cell(state={"h": "hidden", "c": 3})
def odd(w, x, h, c, c_right, h_right):
    """Terms that do not vanish with a child or the input, shared weights, and a narrow state."""
    a = g.layer_norm(w.a(x, h, c_right)) * sigmoid(h_right) + w.shared(h) * w.shared(h_right)
    return tanh(0.2 * (a + g.mean(g.exp(x))) + (h - 0.3)), w.c(c_right, bias=False) + 0.5 * c


@cell(state=("h", "kept"))
def lazy(w, x, h, kept, h_right, kept_right):
    """No weights at a join that has no input, and a state that is only passed up."""
    return w.x(x, bias=False) + 0.5 * h * h_right, kept_right + h


@cell(state="h")
def shape_only(w, x, h, h_right):
    """No input is read."""
    return tanh(w.h(h, h_right))


def random_parents(trees, size, seed=0):
    """Nodes with one, two and many children, and a tree of one node."""
    draw, parents = random.Random(seed), [-1]
    for _ in range(trees):
        root = len(parents)
        parents += [-1, *(draw.randint(max(root, root + n - 4), root + n) for n in range(size - 1))]
    return [*parents, -1, *[len(parents)] * 7]


def tree_lstm(weights, x, left, right):
    """Tai et al.'s equations, apart from any graph."""

    def gate(name):
        products = zip("WUV", (x, left[0], right[0]), strict=True)
        return sum(weights[f"{m}_{name}"] @ v for m, v in products) + weights[f"b_{name}"]

    c = gate("f_left").sigmoid() * left[1] + gate("f_right").sigmoid() * right[1]
    c = c + gate("i").sigmoid() * gate("g").tanh()
    return gate("o").sigmoid() * c.tanh(), c


def plain(weights, x, left, right):
    total = weights["W_h"] @ x + weights["U_h"] @ left[0] + weights["V_h"] @ right[0]
    return ((total + weights["b_h"]).tanh(),)


def interpreted(graph):
    def step(weights, x, left, right):
        given = {"x": x}
        for (name, _), first, second in zip(graph.states, left, right, strict=True):
            given |= {name: first, f"{name}_right": second}
        values = evaluate(graph.nodes, given, weights, torch_operations(x))
        return tuple(values[result] for result in graph.results)

    return step


def node_by_node(layer, steps, widths, x, parents):
    """The layer's results by plain recursion, with one step for each of its layers."""
    children = [[n for n, p in enumerate(parents) if p == node] for node in range(len(parents))]
    leaves = [node for node, below in enumerate(children) if not below]
    inputs = dict(zip(leaves if len(x) == len(leaves) else range(len(x)), x, strict=True))
    nothing = [[x.new_zeros(width) for width in widths]] * len(steps)
    outputs = {}

    def join(given, left, right):
        states = []
        for number, step in enumerate(steps):
            suffix = f"_l{number}"
            weights = {name.removesuffix(suffix): w for name, w in layer.named_parameters()}
            states.append(step(weights, given, left[number], right[number]))
            given = states[-1][0]
        return states

    def visit(node):
        parts, zeros = [visit(child) for child in children[node]], x.new_zeros(x.shape[1])
        while len(parts) > 2:
            pairs = [parts[at : at + 2] for at in range(0, len(parts), 2)]
            parts = [join(zeros, *pair) if len(pair) == 2 else pair[0] for pair in pairs]
        states = join(inputs.get(node, zeros), *[*parts, nothing, nothing][:2])
        outputs[node] = states[-1][0]
        return states

    roots = [visit(node) for node, parent in enumerate(parents) if parent < 0]
    finals = [
        torch.stack([torch.stack([root[n][s] for root in roots]) for n in range(len(steps))])
        for s in range(len(widths))
    ]
    return torch.stack([outputs[node] for node in range(len(parents))]), finals


def with_gradients(layer, x, output, finals):
    results = [output, *([finals] if isinstance(finals, torch.Tensor) else finals)]
    generator = torch.Generator().manual_seed(1)
    loss = sum((r * torch.randn(r.shape, generator=generator).to(r)).sum() for r in results)
    return [*results, *torch.autograd.grad(loss, [x, *layer.parameters()], materialize_grads=True)]


@pytest.mark.parametrize(
    ("chosen", "step", "depth", "every_node"),
    [
        ("tree-lstm", tree_lstm, 1, False),
        ("recursive", plain, 2, True),
        (odd, None, 1, False),
        (lazy, None, 1, False),
        (shape_only, None, 2, True),
    ],
)
def test_values_and_gradients_are_those_of_a_recursion(chosen, step, depth, every_node):
    torch.manual_seed(0)
    parents = random_parents(20, 9)  # More than one shard of leaves, and of joins in a level.
    layer = Recursive(chosen, 5, 11, depth).double()
    graph = find(chosen).trace(5, 11, c_right=3 if chosen is odd else 11)
    steps, widths = [step or interpreted(graph)] * depth, [width for _, width in graph.states]
    rows = len(parents) if every_node else levels_of(parents).leaves
    x = torch.randn(rows, 5).double().requires_grad_()
    expected = with_gradients(layer, x, *node_by_node(layer, steps, widths, x, parents))
    for dtype, path in ((torch.float64, "pytorch"), (torch.float32, "cpu kernels")):
        layer, x = layer.to(dtype), x.detach().to(dtype).requires_grad_()
        found = with_gradients(layer, x, *layer(x, torch.tensor(parents)))
        assert layer.last_path.startswith(path)
        for ours, truth in zip(found, expected, strict=True):
            assert_close(ours, truth, dtype, floor=0.1)


def test_two_threads_and_inference_give_the_same():
    parents = random_parents(150, 9)
    layer = Recursive("recursive", 200, 200)
    x = torch.randn(levels_of(parents).leaves, 200, requires_grad=True)
    expected = with_gradients(layer, x, *layer(x, parents))
    torch.set_num_threads(2)
    try:
        found = with_gradients(layer, x, *layer(x, parents))
        with torch.no_grad():
            assert_close(layer(x, parents)[0], expected[0])
    finally:
        torch.set_num_threads(1)
    for ours, truth in zip(found, expected, strict=True):
        assert_close(ours, truth)


def test_the_kernels_have_second_derivatives():
    def penalty_gradients(layer, x):
        (d_x,) = torch.autograd.grad(layer(x, parents)[0].sum(), x, create_graph=True)
        wanted = [x, *layer.parameters()]
        return torch.autograd.grad(d_x.square().sum(), wanted, materialize_grads=True)

    parents, layer = random_parents(2, 6), Recursive("tree-lstm", 5, 11, 2)
    x = torch.randn(levels_of(parents).leaves, 5, requires_grad=True)
    found = penalty_gradients(layer, x)
    assert layer.last_path == "cpu kernels"
    for ours, truth in zip(found, penalty_gradients(layer.double(), x.double()), strict=True):
        assert_close(ours, truth, floor=0.1)


def chain(depth):
    return [-1, *(2 * (node // 2) for node in range(2 * depth))]


class CountingNumbers(TorchDispatchMode):
    written = 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        self.written += result.numel() if isinstance(result, torch.Tensor) else 0
        return result


def test_pytorch_writes_numbers_in_proportion_to_the_nodes():
    def written(depth):
        with CountingNumbers() as mode:
            output, _ = layer(torch.ones(depth + 1, 5, requires_grad=True), chain(depth))
            output.sum().backward()
        return mode.written

    layer = Recursive("recursive", 5, 4)
    assert written(80) < 4.1 * written(20)


def test_a_tree_5000_deep_learns_and_pickles():
    layer = Recursive("tree-lstm", 5, 11)
    x = torch.randn(5001, 5, requires_grad=True)
    output, (h, _) = layer(x, chain(5000))
    output.sum().backward()
    assert torch.equal(h[0, 0], output[0])
    assert x.grad.isfinite().all()
    assert x.grad[-1].any()
    assert torch.equal(pickle.loads(pickle.dumps(layer))(x, chain(5000))[0], output)


def test_many_children_add_few_levels():
    assert len(levels_of([-1, *[0] * 1000]).ranges) == 10


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("parents", [[], [-1, -1]])
def test_a_batch_without_joins(parents, dtype):
    layer = Recursive("tree-lstm", 5, 11, dtype=dtype)
    output, (h, _) = layer(torch.ones(len(parents), 5, dtype=dtype), parents)
    output.sum().backward()
    assert (output.shape, h.shape) == ((len(parents), 11), (1, len(parents), 11))
    assert layer.W_i_l0.grad.any() == bool(parents)


def test_autocast_stays_on_the_kernels():
    layer = Recursive("tree-lstm", 5, 11)
    x = torch.randn(4, 5).bfloat16()
    with torch.autocast("cpu"):
        output, _ = layer(x, chain(3))
    assert (layer.last_path, output.dtype) == ("cpu kernels", torch.float32)
    assert_close(output, layer(x.float(), chain(3))[0], torch.bfloat16)


@pytest.mark.parametrize(
    ("rows", "parents", "message"),
    [
        (1, [-1, 0, 0], r"expected x of shape \[2 leaves, 5\] or \[3 nodes, 5\], got \[1, 5\]"),
        (2, [2, 2, -1], "a parent must come before its children.* node 0 has the parent 2"),
        (2, [-2, 0, 0], "node 0 has the parent -2"),
        (2, [-1.0, 0, 0], "parents must be a list of integers"),
    ],
)
def test_mistakes_in_a_call(rows, parents, message):
    with pytest.raises(ShapeError, match=message):
        Recursive("recursive", 5, 4)(torch.zeros(rows, 5), parents)


def test_a_sequence_cell_is_refused():
    with pytest.raises(CellError, match=r"'lstm' does not join.*\(w, x, h, c, h_right, c_right\)"):
        Recursive("lstm", 5, 4)
