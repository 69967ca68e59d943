"""The rivals of `layers.py`, each written for speed and given the same weights.

The loops multiply all inputs at once before the first step, and stack their gates' matrices.
"""

import logging
import os
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it would report to Microsoft

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic

from recurra.export import to_onnx


def stacked(layer):
    """A layer's weights as a hand-written loop would keep them."""
    w = {name.removesuffix("_l0"): p.detach() for name, p in layer.named_parameters()}

    def stack(names):
        return torch.cat([w[name] for name in names.split()])

    name = layer.layouts[0].graph.name
    if name == "jordan":
        return {"W": w["W_h"], "U": w["U_h"], "b": w["b_h"], "W_y": w["W_y"], "b_y": w["b_y"]}
    if name == "gru":
        b_rz, b_hn = w["bias_hh"].split(2 * layer.hidden_size)
        b = w["bias_ih"] + torch.cat([b_rz, torch.zeros_like(b_hn)])
        return {"W": w["weight_ih"], "U": w["weight_hh"], "b": b, "b_hn": b_hn}
    if "weight_ih" in w:
        return {"W": w["weight_ih"], "U": w["weight_hh"], "b": w["bias_ih"] + w["bias_hh"]}
    gates = {letter: stack(" ".join(f"{letter}_{gate}" for gate in "ifgo")) for letter in "WUb"}
    return gates | {key: w[key] for key in w if key.startswith(("peep", "W_m"))}


def lstm_step(xp, w, z, h, c):
    i, f, g, o = xp.split(z + h @ w["U"].T, 4)
    c = xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g)
    return xp.sigmoid(o) * xp.tanh(c), c


def peephole_step(xp, w, z, h, c):
    i, f, g, o = xp.split(z + h @ w["U"].T, 4)
    c = xp.sigmoid(f + w["peep_f"] * c) * c + xp.sigmoid(i + w["peep_i"] * c) * xp.tanh(g)
    return xp.sigmoid(o + w["peep_o"] * c) * xp.tanh(c), c


def mlstm_step(xp, w, z, h, c):
    z, mx = z
    i, f, g, o = xp.split(z + (mx * (h @ w["W_mh"].T)) @ w["U"].T, 4)
    c = xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g)
    return xp.sigmoid(o) * xp.tanh(c), c


def jordan_step(xp, w, z, y, unused):
    return xp.tanh(xp.tanh(z + y @ w["U"].T) @ w["W_y"].T + w["b_y"]), unused


def gru_step(xp, w, z, h, unused):
    (xr, xz, xn), (hr, hz, hn) = xp.split(z, 3), xp.split(h @ w["U"].T, 3)
    n = xp.tanh(xn + xp.sigmoid(xr + hr) * (hn + w["b_hn"]))
    return n + xp.sigmoid(xz + hz) * (h - n), unused


STEPS = {
    "lstm": lstm_step,
    "peephole": peephole_step,
    "mlstm": mlstm_step,
    "jordan": jordan_step,
    "gru": gru_step,
}


class Torch:
    sigmoid, tanh = torch.sigmoid, torch.tanh

    @staticmethod
    def split(z, parts):
        return z.chunk(parts, dim=-1)


def pytorch_loop(layer, x, d_output):
    """Forward and backward in a Python loop. The function gives the output."""
    w = {name: value.clone().requires_grad_() for name, value in stacked(layer).items()}
    step = STEPS[layer.layouts[0].graph.name]

    def run():
        inputs = torch.nn.functional.linear(x, w["W"], w["b"]).unbind()
        if "W_mx" in w:
            inputs = zip(inputs, (x @ w["W_mx"].T).unbind(), strict=True)
        h = c = x.new_zeros(x.shape[1], layer.hidden_size)
        outputs = []
        for z in inputs:
            h, c = step(Torch, w, z, h, c)
            outputs.append(h)
        output = torch.stack(outputs)
        torch.autograd.grad(output, [x, *w.values()], d_output)
        return output

    return run


def jax_scan(layer, x, d_output=None):
    """Forward, and with `d_output` backward, as one jitted function that gives the output."""
    import jax
    import jax.numpy as jnp

    class Jax:
        sigmoid, tanh = jax.nn.sigmoid, jnp.tanh

        @staticmethod
        def split(z, parts):
            return jnp.split(z, parts, axis=-1)

    step = STEPS[layer.layouts[0].graph.name]

    def forward(w, x):
        def body(state, z):
            state = step(Jax, w, z, *state)
            return state, state[0]

        zero = jnp.zeros((x.shape[1], layer.hidden_size))
        inputs = x @ w["W"].T + w["b"]
        return jax.lax.scan(
            body, (zero, zero), (inputs, x @ w["W_mx"].T) if "W_mx" in w else inputs
        )[1]

    @jax.jit
    def both(w, x, d_output):
        if d_output is None:
            return (forward(w, x),)
        output, pull_back = jax.vjp(forward, w, x)
        return output, pull_back(d_output)

    w = {name: jnp.asarray(value.numpy()) for name, value in stacked(layer).items()}
    arrays = jax.tree.map(lambda tensor: jnp.asarray(tensor.detach().numpy()), (x, d_output))
    return lambda: jax.block_until_ready(both(w, *arrays))[0]


def onnx_model(layer, feed):
    """ONNX's own LSTM or GRU operator on constant weights. Any other cell is exported, as a Scan.

    `feed` has `x`, and may have `lengths` and the states `h` and `c`.
    """
    name, make = layer.layouts[0].graph.name, onnx.helper
    if name not in ("lstm", "peephole", "gru"):
        with tempfile.TemporaryDirectory() as folder:
            to_onnx(layer, Path(folder, "layer.onnx"), lengths=False)
            return onnx.load(Path(folder, "layer.onnx"))
    w = {key: value.numpy() for key, value in stacked(layer).items()}
    order = [1, 0, 2] if name == "gru" else [0, 3, 1, 2]
    weights = {
        key: np.concatenate([np.split(w[key], len(order))[gate] for gate in order])[None]
        for key in "WUb"
    }
    recurrent_bias = np.zeros_like(weights["b"])
    recurrent_bias[0, -layer.hidden_size :] = w.get("b_hn", 0)
    weights["b"] = np.hstack([weights["b"], recurrent_bias])
    if name == "peephole":
        weights["P"] = np.concatenate([w[f"peep_{gate}"] for gate in "iof"])[None]
    known = feed | weights
    inputs = [k if k in known else "" for k in ("x", "W", "U", "b", "lengths", "h", "c", "P")]
    results = ["y", "last_h", "last_c"][: len(order) - 1]
    node = make.make_node(
        "GRU" if name == "gru" else "LSTM",
        " ".join(inputs).rstrip().split(" "),
        results,
        hidden_size=layer.hidden_size,
        **({"linear_before_reset": 1} if name == "gru" else {}),
    )
    graph = make.make_graph(
        [node],
        name,
        [
            make.make_tensor_value_info(key, make.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for key, a in feed.items()
        ],
        [make.make_tensor_value_info(key, onnx.TensorProto.FLOAT, None) for key in results],
        [onnx.numpy_helper.from_array(value, key) for key, value in weights.items()],
    )
    return make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8)


def onnx_runtime(layer, feed, *, int8=False):
    """The function gives the output."""
    model = onnx_model(layer, feed)
    if int8:
        logging.disable(logging.WARNING)  # it advises preprocessing, which one node does not need
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "int8.onnx")
            quantize_dynamic(model, path, extra_options={"EnableSubgraph": True})
            model = onnx.load(path)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return lambda: session.run(None, feed)[0]


def openvino(layer, feed, precision):
    """The function gives the output. Without an instruction for "bf16", OpenVINO takes "f32"."""
    sys.modules["openvino_telemetry"] = None  # or importing it would report to Intel
    import openvino

    core = openvino.Core()
    model = core.read_model(onnx_model(layer, feed).SerializeToString())
    model.reshape({key: value.shape for key, value in feed.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]
