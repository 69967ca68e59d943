"""The generated kernels compile for real GPUs, and fit their shared memory."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")

from support.triton_offline import GPUS

# Between them: one program a sequence, each of a group's tiles, reductions and both precisions.
CASES = {
    80: ["peephole:64:16:bfloat16", "mlstm:512:256:float32"],
    86: ["lstm:4000:16:bfloat16", "lstm:256:16:float32"],
    90: ["every-operation:20:4:float32", "normalised_lstm:300:16:bfloat16", "gru:256:256:float32"],
}


@pytest.mark.parametrize("capability", CASES)
def test_kernels_compile_and_fit(capability):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    paths = [str(Path(__file__).parents[1]), *sys.path]
    done = subprocess.run(
        [sys.executable, "-m", "support.triton_offline", str(capability), *CASES[capability]],
        env=environment | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    kernels = [line.split() for line in done.stdout.splitlines()]
    for name in ("pack", "forward", "backward"):
        assert [case for case, kernel, _ in kernels if kernel == name] == CASES[capability]
    for case, kernel, shared in kernels:
        assert int(shared) <= GPUS[capability].shared_bytes, f"{kernel} of {case}"
