"""A program for torchrun that saves what each process computed, for a test to compare."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import torch

from recurra.errors import RecurraError
from recurra.training import Options, Run, is_leader, train
from recurra.training.distributed import ProcessGroup
from support import toy_run
from support.toy_objective import ToyObjective

BATCHES = {"even": [0, 1, 2, 3, 4, 5], "uneven": [6, 7, 8, 9, 10], "empty share": [11]}
OPTIONS = Options(epochs=3, learning_rate=0.02, average=0.2, clip=0.5)


def gradients(network):
    named = network.named_parameters()
    return {name: None if p.grad is None else p.grad.to_dense().clone() for name, p in named}


def failure(objective, run):
    try:
        train(objective, OPTIONS, run)
    except RecurraError as error:
        return str(error)


def main(folder):
    rank = int(os.environ["RANK"])
    found = {"leads": is_leader()}

    objective = ToyObjective(noise=0.0)
    processes = ProcessGroup(objective.network, torch.device("cpu"))
    for name, batch in BATCHES.items():
        processes.backward(
            lambda i: (objective.summed_loss(objective.words[i], objective.labels[i]), len(i)),
            batch,
        )
        found[name] = gradients(objective.network)

    trained = ToyObjective(examples=49, noise=0.0)
    trained.network.unused.requires_grad_(False)  # So that every parameter has a gradient.
    result = train(
        trained, OPTIONS, Run(progress=True), save=lambda: os.write(1, b"saved by %d\n" % rank)
    )
    found["weights"] = trained.network.state_dict()
    found["losses"] = [epoch.loss for epoch in result.history]

    # The clocks disagree, and the leader's says that a minute has passed after six steps.
    now = [0.0]
    time.monotonic = lambda: now[0]
    timed = ToyObjective(before_step=lambda step: now.__setitem__(0, now[0] + (10, 25)[rank]))
    found["timed steps"] = train(timed, Options(minutes=1)).steps

    found["leader's error"] = failure(ToyObjective(), Run(output=folder / "absent" / "model"))
    found["other data"] = failure(ToyObjective(data_seed=rank), Run())

    toy_run.main([str(folder / "unbroken")])
    with suppress(KeyboardInterrupt):
        toy_run.main([str(folder / "resumed"), "--kill", str(int(signal.SIGINT)), "8", "1"])
    toy_run.main([str(folder / "resumed"), "--resume"])

    # The second process vanishes with a clean exit status, so that torchrun leaves the first be.
    if rank == 1:
        torch.save(found, folder / "1.pt")
    found["lost"] = failure(ToyObjective(before_step=lambda step: rank and os._exit(0)), Run())
    torch.save(found, folder / "0.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
