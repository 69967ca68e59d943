"""The rivals of `layers.py`, each written for speed and given the same weights.

The loops multiply all inputs at once before the first step, and stack their gates' matrices.
"""

import numpy as np
import onnx
import onnxruntime
import torch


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
    gates = {letter: stack(" ".join(f"{letter}_{gate}" for gate in "ifgo")) for letter in "WUb"}
    return gates | {key: w[key] for key in w if key.startswith(("peep", "W_m"))}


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


STEPS = {"peephole": peephole_step, "mlstm": mlstm_step, "jordan": jordan_step, "gru": gru_step}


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


def jax_scan(layer, x, d_output):
    """Forward and backward as one jitted function. The function gives the output."""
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
        return jax.lax.scan(body, (zero, zero), x @ w["W"].T + w["b"])[1]

    @jax.jit
    def both(w, x, d_output):
        output, pull_back = jax.vjp(forward, w, x)
        return output, pull_back(d_output)

    w = {name: jnp.asarray(value.numpy()) for name, value in stacked(layer).items()}
    arrays = jnp.asarray(x.detach().numpy()), jnp.asarray(d_output.numpy())
    return lambda: jax.block_until_ready(both(w, *arrays))[0]


def onnx_runtime(stock, x, lengths, threads):
    """ONNX's own LSTM or GRU operator on constant weights. The function gives the output."""
    order = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}[stock.mode]
    w_ih, w_hh, b_ih, b_hh = (
        np.concatenate([np.split(p.detach().numpy(), len(order))[gate] for gate in order])[None]
        for p in stock.parameters()
    )
    weights = {"W": w_ih, "R": w_hh, "B": np.concatenate([b_ih, b_hh], axis=1)}
    feed = {"x": x} if lengths is None else {"x": x, "lengths": np.int32(lengths)}
    results = ["y", "h", "c"] if stock.mode == "LSTM" else ["y", "h"]
    options = {"linear_before_reset": 1} if stock.mode == "GRU" else {}
    make = onnx.helper
    node = make.make_node(
        stock.mode,
        ["x", *weights, *list(feed)[1:]],
        results,
        hidden_size=stock.hidden_size,
        **options,
    )
    graph = make.make_graph(
        [node],
        stock.mode,
        [
            make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in feed.items()
        ],
        [make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in results],
        [onnx.numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return lambda: session.run(None, feed)[0][:, 0]
