"""Training with resets, heads and the cells of recent papers, beside what one would write instead.

    python benchmarks/layers_current.py

The loops multiply all inputs at once before the first step, and stack their gates' matrices.
"""

import layers
import torch
from torch.nn.functional import linear, logsigmoid

import recurra.nn


def stacked(w, prefix, names):
    return torch.cat([w[prefix + name] for name in names])


def mingru(w, x):
    z, candidates = linear(x, stacked(w, "W_", "zh"), stacked(w, "b_", "zh")).chunk(2, -1)
    z, h = z.sigmoid(), torch.zeros_like(z[0])
    for kept, added in zip((1 - z).unbind(), (z * candidates).unbind(), strict=True):
        h = torch.addcmul(added, kept, h)
        yield h


def sru(w, x):
    gates, c = linear(x, stacked(w, "W_", "fr"), stacked(w, "b_", "fr")), torch.zeros_like(x[0])
    for both, candidate, highway in zip(gates, linear(x, w["W_c"]), x, strict=True):
        f, r = both.chunk(2, -1)
        f, r = torch.addcmul(f, w["v_f"], c).sigmoid(), torch.addcmul(r, w["v_r"], c).sigmoid()
        c = torch.lerp(candidate, c, f)
        yield torch.lerp(highway, c, r)


def slstm(w, x):
    matrices = torch.cat([torch.block_diag(*w[f"W_h{gate}"].chunk(4)) for gate in "zifo"]).T
    h = c = n = torch.zeros_like(x[0])
    m = torch.full_like(h, -torch.inf)
    for gates in linear(x, stacked(w, "W_", "zifo"), stacked(w, "b_", "zifo")):
        z, i, f, o = torch.addmm(gates, h, matrices).chunk(4, -1)
        f = logsigmoid(f) + m
        m = torch.maximum(f, i)
        i, f = (i - m).exp(), (f - m).exp()
        c, n = f * c + i * z.tanh(), f * n + i
        h = o.sigmoid() * c / n
        yield h


def cfc(w, x, elapsed):
    matrices, biases, h = stacked(w, "W_", "fgh"), stacked(w, "b_", "fgh"), torch.zeros_like(x[0])
    for z, dt in zip(linear(x, w["W_backbone"], w["b_backbone"]), elapsed, strict=True):
        backbone = 1.7159 * torch.tanh(2 / 3 * torch.addmm(z, h, w["U_backbone"].T))
        f, first, last = linear(backbone, matrices, biases).chunk(3, -1)
        h = torch.lerp(last.tanh(), first.tanh(), torch.sigmoid(-f * dt))
        yield h


def training(forward, x, layer):
    """Forward and backward. The function gives the input's gradient."""
    wanted = [x, *layer.parameters()]
    return lambda: torch.autograd.grad(forward().square().sum(), wanted)[0]


def against_a_loop(loop):
    layer, x = recurra.nn.Recurrent(loop.__name__, 64, 64), torch.randn(100, 16, 64)
    inputs = (x.requires_grad_(), *[torch.rand(100, 16, 1)] * (loop is cfc))
    w = {name.removesuffix("_l0"): weight for name, weight in layer.named_parameters()}
    return (
        training(lambda: layer(inputs if loop is cfc else x)[0], x, layer),
        training(lambda: torch.stack([*loop(w, *inputs)]), x, layer),
    )


def heads_against_dense():
    ours, dense = (recurra.nn.Recurrent("slstm", 512, 512, sizes={"heads": n}) for n in (4, 1))
    weights = ours.state_dict()
    blocks = {k: torch.block_diag(*v.chunk(4)) for k, v in weights.items() if k.startswith("W_h")}
    dense.load_state_dict(weights | blocks)
    x = torch.randn(100, 16, 512, requires_grad=True)
    return [training(lambda layer=layer: layer(x)[0], x, layer) for layer in (ours, dense)]


def resets_against_a_loop():
    ours, stock = layers.twins("LSTM", 256, 256)
    x, resets = torch.randn(128, 8, 256, requires_grad=True), torch.rand(128, 8) < 1 / 50

    def loop():
        state, outputs = (torch.zeros(1, 8, 256),) * 2, []
        for row, kept in zip(x.split(1), (~resets[:, None, :, None]).float(), strict=True):
            output, state = stock(row, (kept * state[0], kept * state[1]))
            outputs.append(output)
        return torch.cat(outputs)

    return training(lambda: ours(x, resets=resets)[0], x, ours), training(loop, x, stock)


def main():
    torch.manual_seed(0)
    rows = [
        *(
            (f"`{loop.__name__}`", "100, 16, 64", "A PyTorch loop", against_a_loop(loop))
            for loop in (mingru, sru, slstm, cfc)
        ),
        ("`slstm` with four heads", "100, 16, 512", "One dense head", heads_against_dense()),
        ("`LSTM` with resets", "128, 8, 256", "A loop over `nn.LSTM`", resets_against_a_loop()),
    ]
    print("| Layer | Length, batch, hidden | Against | ms | Speed-up |\n|---|---|---|--:|--:|")
    for name, shape, rival, runs in rows:
        torch.testing.assert_close(*(run() for run in runs), rtol=1e-3, atol=1e-4)
        ours, theirs = layers.race(*runs, seconds=0.2)
        print(f"| {name} | {shape} | {rival} | {ours * 1e3:.2f} | {theirs / ours:.1f}× |")


if __name__ == "__main__":
    main()
