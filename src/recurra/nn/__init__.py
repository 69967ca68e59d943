"""PyTorch layers over the generated kernels."""

from recurra.nn.accelerate import accelerate, restore
from recurra.nn.attention import Attentive
from recurra.nn.crf import CRF
from recurra.nn.dropins import GRU, LSTM, RNN, from_cell
from recurra.nn.keras import from_keras
from recurra.nn.onnx import from_onnx
from recurra.nn.recurrent import Recurrent
from recurra.nn.recursive import Recursive

__all__ = [
    "CRF",
    "GRU",
    "LSTM",
    "RNN",
    "Attentive",
    "Recurrent",
    "Recursive",
    "accelerate",
    "from_cell",
    "from_keras",
    "from_onnx",
    "restore",
]
