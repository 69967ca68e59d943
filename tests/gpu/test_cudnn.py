"""`Recurrent`'s stock cells through PyTorch's fused operators, which on a GPU are cuDNN's."""

import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pack_sequence

import recurra.nn
from recurra.cells import find
from recurra.graph import cell, sigmoid
from recurra.graph.layouts import Layout
from recurra.graph.rewrites import with_recurrent_dropout
from recurra.kernels import batches
from recurra.nn.backends import cudnn, dispatch, eager, gpu
from recurra.nn.backends.base import Arrangement, Call
from support import every_task
from support.comparison import assert_close, random_operands, results_and_gradients
from support.gpus import ON_GPU


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=ON_GPU)])
@pytest.mark.parametrize(("directions", "form"), [(1, "padded"), (2, "batch_first"), (2, "ragged")])
@pytest.mark.parametrize("name", ["lstm", "gru", "elman", "elman-relu"])
def test_weights_reach_their_gates(name, directions, form, device):
    """In float64, because cuDNN's float32 kernels for small, full batches are off by 1e-5."""
    full = Arrangement(form, 1 if form == "ragged" else 3, 12)
    call = Call(Layout.of(find(name).trace(5, 7)), directions, full.batch())
    operands = random_operands(call)
    shape = {"padded": (4, 3, 5), "batch_first": (3, 4, 5), "ragged": (12, 5)}[form]
    operands = operands._replace(inputs=[operands.inputs[0].view(shape)])

    expected = results_and_gradients(eager.run, call, operands, torch.float64)
    actual = results_and_gradients(cudnn.run, call, operands, torch.float64, device)
    for ours, truth in zip(actual, expected, strict=True):
        assert_close(ours, truth, torch.float64)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=ON_GPU)])
@pytest.mark.parametrize(
    "batch",
    [
        batches.padded(5, 4, [2, 0, 4, 2], batch_first=False),
        batches.padded(3, 2, [2, 2], batch_first=True),
        batches.padded(2, 2, [0, 0], batch_first=False),
        batches.end_to_end(6, [1, 0, 5]),
        batches.packed(4, [2, 1, 1], [1, 0]),
        batches.packed(4, [2, 2], [1, 0]),
    ],
)
@pytest.mark.parametrize("name", ["lstm", "gru", "elman", "elman-relu"])
def test_ragged_batches_and_recurrent_dropout(name, batch, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    graph = find(name).trace(5, 7)
    table = {name: [name] for name in graph.weights}
    for layout in Layout.of(graph), Layout.of(with_recurrent_dropout(graph), table):
        call = Call(layout, 2, batch)
        operands = random_operands(call)
        shared = operands._replace(masks=[mask[:, :1].expand_as(mask) for mask in operands.masks])
        expected = results_and_gradients(eager.run, call, shared, torch.float64)
        actual = results_and_gradients(cudnn.run, call, operands, torch.float32, device)
        for ours, truth in zip(actual, expected, strict=True):
            assert_close(ours, truth)


@pytest.fixture
def like_a_gpu(monkeypatch):
    """A GPU's back ends and mixed precision, on the CPU."""
    monkeypatch.setenv("RECURRA_GPU_KERNELS", "0")
    monkeypatch.setitem(dispatch.BACKENDS, "cpu", [cudnn, gpu])
    monkeypatch.setattr(
        "recurra.training.loop.mixed_precision", lambda *_: torch.autocast("cpu", torch.bfloat16)
    )


@pytest.mark.usefixtures("like_a_gpu")
def test_under_autocast_it_computes_in_float32():
    layer, x = recurra.nn.Recurrent("gru", 3, 4), torch.randn(5, 3).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        output, h = layer(pack_sequence([x, x[:2]]))
    assert (layer.last_path, output.data.dtype) == ("cudnn", torch.float32)
    assert_close(h[0, 1], layer.ragged(x[:2].float())[0][-1])


@pytest.mark.usefixtures("like_a_gpu")
def test_torch_compile_traces_no_part_of_a_gpus_back_end(monkeypatch):
    traced, run = [], cudnn.run

    def watched(call, operands):
        traced.append(torch.compiler.is_compiling())
        return run(call, operands)

    monkeypatch.setattr(cudnn, "run", watched)
    layer, x = recurra.nn.Recurrent("gru", 3, 4, 2), torch.randn(5, 2, 3)
    assert_close(torch.compile(layer, backend="eager")(x)[0], layer(x)[0])
    assert traced == [False] * 4


@pytest.mark.usefixtures("like_a_gpu")
@pytest.mark.parametrize("task", ["slots", "lm", "translate", "ocr"])
def test_training_hands_the_default_cells_to_it(task, tmp_path, monkeypatch, capsys):
    calls, run = [], cudnn.run
    monkeypatch.setattr(cudnn, "run", lambda *given: calls.append(1) or run(*given))
    monkeypatch.setattr(eager, "_sweep", None)
    every_task.train(task, every_task.write_data(task, tmp_path))
    assert calls
    assert "recurrent layers run" not in capsys.readouterr().err


@pytest.mark.usefixtures("like_a_gpu")
@pytest.mark.parametrize(
    ("task", "cell", "reason"),
    [("lm", "mlstm", "RECURRA_GPU_KERNELS=0"), ("tree", "recursive", "trees have no GPU")],
)
def test_any_other_cell_says_once_what_it_runs_on(task, cell, reason, tmp_path, capsys):
    every_task.train(task, every_task.write_data(task, tmp_path), cell=cell)
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "in PyTorch" in line]
    assert reason in line


def test_a_cell_that_only_shares_a_stock_name_is_not_mistaken():
    @cell(state="h")
    def elman(w, x, h):
        return sigmoid(w.h(x, h))

    assert cudnn.recognise(Layout.of(elman.trace(2, 3)).key) is None


ROUTES = [  # hidden size, batch size, steps, whether it is ragged, dtype, and which code runs
    (128, 2, 300, False, torch.float32, "cudnn"),
    (128, 2, 300, True, torch.float32, "gpu kernels"),
    (128, 2, 300, False, torch.bfloat16, "gpu kernels"),
    (256, 2, 300, False, torch.float32, "gpu kernels"),
    (256, 2, 300, False, torch.float16, "cudnn"),
    (256, 2, 8, True, torch.float32, "cudnn"),
    (1024, 64, 32, True, torch.float32, "cudnn"),
]


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=ON_GPU)])
@pytest.mark.parametrize(("hidden", "size", "steps", "ragged", "dtype", "path"), ROUTES)
def test_stock_cells_take_the_faster_code(hidden, size, steps, ragged, dtype, path, device):
    made = {"device": device, "dtype": dtype}
    x = torch.randn(steps, size, hidden, **made)
    if ragged:
        x = pack_padded_sequence(x, [steps] * (size - 1) + [2])
    for layer in (
        recurra.nn.Recurrent("lstm", hidden, hidden, recurrent_dropout=0.5, **made),
        recurra.nn.LSTM(hidden, hidden, **made),
    ):
        layer(x)[1][0].sum().backward()
        assert layer.last_path == path


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=ON_GPU)])
def test_cudnn_serves_where_the_faster_kernels_cannot(device, monkeypatch):
    x = torch.randn(300, 2, 256, device=device)
    layers = recurra.nn.GRU(256, 256).cuda(), recurra.nn.Recurrent("gru", 256, 256).cuda()
    with torch.autocast("cuda"):
        assert layers[0](x)[0].dtype == torch.nn.GRU(256, 256).cuda()(x)[0].dtype
    monkeypatch.setattr(gpu, "_HAS_TRITON", False)
    for layer in layers:
        layer(x)
        assert layer.last_path == "cudnn"
