from types import SimpleNamespace

import torch

from recurra.nn import LSTM, Recurrent, Recursive
from recurra.nn.backends import cpu, dispatch, eager


def run_each_layer(**where):
    x = torch.ones(2, 1, 3, **where)
    layers = LSTM(3, 4, **where), Recurrent("gru", 3, 4, **where), Recursive("recursive", 3, 4)
    layers[0](x), layers[1](x), layers[2].to(**where)(x[:, 0], [-1, 0, 0])
    return [layer.last_path for layer in layers]


def test_a_back_end_in_the_table_runs_every_kind_of_layer(monkeypatch):
    def obstacle(request):
        return None if request.tensors[0].dtype == torch.float64 else "only float64"

    def run(call, operands):
        calls.append("joins" if call.levels else "sequences")
        return eager.run(call, operands)

    calls, doubles = [], SimpleNamespace(NAME="doubles", obstacle=obstacle, run=run)
    monkeypatch.setitem(dispatch.BACKENDS, "cpu", [doubles, cpu])
    assert run_each_layer(dtype=torch.float64) == ["doubles"] * 3
    assert calls == ["sequences"] * 3 + ["joins"]
    assert run_each_layer(dtype=torch.float32) == ["cpu kernels"] * 3


def test_pytorch_runs_a_device_without_a_back_end():
    assert run_each_layer(device="meta") == ["pytorch: no kernels for the device meta"] * 3
