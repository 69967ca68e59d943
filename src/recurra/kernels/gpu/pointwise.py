"""A region's arithmetic, on tiles of float32."""

import math
from collections.abc import Callable, Sequence

from recurra.kernels.buffers import Region, View
from recurra.kernels.gpu.source import Source

_OPERATIONS = {
    "neg": "-{}",
    "abs": "tl.abs({})",
    "sqrt": "tl.sqrt_rn({})",
    "exp": "tl.exp({})",
    "log": "tl.log({})",
    "sigmoid": "sigmoid({})",
    "tanh": "tanh({})",
    "relu": "tl.where({0} < 0, 0.0, {0})",  # not tl.maximum, which hides NaN
    "softplus": "softplus({})",
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "greater": "({} > {}).to(tl.float32)",
    "at_least": "({} >= {}).to(tl.float32)",
    "where": "tl.where({0} == 0, {2}, {1})",
}


def filled(shape: Sequence[int], number: float) -> str:
    text = repr(number) if math.isfinite(number) else f"float('{number}')"
    return f"tl.full({list(shape)}, {text}, tl.float32)"


def emit_region(
    code: Source, region: Region, shape: Sequence[int], load: Callable[[View], str]
) -> list[tuple[View, str]]:
    """Compute the region on a tile of `shape`, and give the variable to store in each view."""
    values: list[str] = []
    for node in region.nodes:
        if node.op == "constant":
            expression = filled(shape, float(str(node.label)))
        elif node.op == "load":
            loaded = load(region.loads[int(str(node.label))])
            expression = f"tl.broadcast_to({loaded}, {list(shape)})"
        else:
            expression = _OPERATIONS[node.op].format(*(values[arg] for arg in node.args))
        values.append(code.let(expression))
    return [(view, values[position]) for view, position in region.stores]
