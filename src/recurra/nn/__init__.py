"""PyTorch layers over the generated kernels."""

from recurra.nn.crf import CRF
from recurra.nn.dropins import GRU, LSTM, RNN
from recurra.nn.keras import from_keras
from recurra.nn.recurrent import Recurrent
from recurra.nn.swapping import accelerate

__all__ = ["CRF", "GRU", "LSTM", "RNN", "Recurrent", "accelerate", "from_keras"]
