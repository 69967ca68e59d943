"""The toy objective as a program, for tests that need real processes and signals."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import safetensors.torch

from recurra.errors import RecurraError
from recurra.training import Options, Run, train
from support.toy_objective import ToyObjective

OPTIONS = {"epochs": 6, "learning_rate": 0.02, "average": 0.2, "clip": 0.5, "seed": 3}


def launch(module, *arguments, processes=1, restarts=0):
    """Run a module of `support`, under torchrun on the loopback interface if several."""
    torchrun = [
        *("-m", "torch.distributed.run", f"--nproc-per-node={processes}"),
        f"--max-restarts={restarts}",
        *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
    ]
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    command = [sys.executable, *(torchrun if processes > 1 else []), "-m", f"support.{module}"]
    return subprocess.run(
        [*command, *map(str, arguments)],
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def main(command_line=None):
    parser = argparse.ArgumentParser()
    parser.add_argument("output", type=Path)
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--kill", type=int, nargs=3, metavar=("NUMBER", "STEP", "RANK"))
    arguments = parser.parse_args(command_line)

    def signal_self(step):
        if arguments.kill and os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") == "0":
            number, *where = arguments.kill
            if where == [step.number, int(os.environ.get("RANK", 0))]:
                os.kill(os.getpid(), number)

    # The last batch of an epoch has one example, so one of two processes gets none.
    objective = ToyObjective(examples=49, before_step=signal_self)
    run = Run(output=arguments.output, resume=arguments.resume, progress=True, checkpoint_steps=10)

    def save():
        with arguments.output.open("xb") as stream:
            stream.write(safetensors.torch.save(objective.network.state_dict()))

    try:
        train(objective, Options(**OPTIONS), run, save=save)
    except RecurraError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
