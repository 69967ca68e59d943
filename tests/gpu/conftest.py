import os

import torch

os.environ["RECURRA_GPU_KERNELS"] = "1"
# Triton decides when it is first imported whether it interprets or compiles.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
