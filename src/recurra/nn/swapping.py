"""Moving an existing model onto the kernels."""

from dataclasses import dataclass

from torch import nn

from recurra.nn.dropins import GRU, LSTM, RNN, DropIn

_REPLACEMENTS = {layer.stock: layer for layer in (RNN, LSTM, GRU)}


@dataclass(frozen=True)
class Report:
    """What `accelerate` did, by each module's name in the model. The model itself is ""."""

    swapped: tuple[str, ...]
    left: dict[str, str]  # the recurrent modules that were not swapped, and why

    def __str__(self) -> str:
        lines = [f"swapped {name or 'the model'}" for name in self.swapped]
        lines += [f"left {name or 'the model'}: {why}" for name, why in self.left.items()]
        return "\n".join(lines) or "found no recurrent layers to swap"


def accelerate(model: nn.Module) -> Report:
    """Turn each `torch.nn.RNN`, `LSTM` and `GRU` in `model` into Recurra's, in place.

    Each stays the same object with the same parameters, so optimisers, hooks and references hold.
    """
    swapped, left = [], {}
    for name, module in model.named_modules():
        kind = type(module)
        if kind in _REPLACEMENTS and "forward" not in vars(module):
            module.__class__ = _REPLACEMENTS[kind]
            assert isinstance(module, DropIn)
            module.lay_out()
            swapped.append(name)
        elif isinstance(module, nn.RNNBase) and not isinstance(module, DropIn):
            left[name] = f"this {kind.__name__} is customised, so it may compute something else"
        elif getattr(module, "original_name", None) in ("RNN", "LSTM", "GRU"):
            left[name] = "it is already compiled by TorchScript"
        elif isinstance(module, nn.RNNCellBase):
            left[name] = f"{kind.__name__} runs one step a call; use Recurrent for the whole loop"
    return Report(tuple(swapped), left)
