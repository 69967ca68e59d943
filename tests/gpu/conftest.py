import os

import torch

# Triton decides when it is first imported whether it interprets or compiles.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
