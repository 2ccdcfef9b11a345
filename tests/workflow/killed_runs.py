"""Kills a run with a checkpoint at random moments, and prints how each resumed run compares."""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import torch

from pyro_riemann import RMHMC, load

from .runs import by_chain, run, schools

KILLS = 20


def fit(path, seed=1):
    options = {"checkpoint": path, "checkpoint_seconds": 1e-3, "num_workers": 2}
    return run(RMHMC(schools), draws=3000, warmup=3000, chains=3, seed=seed, **options)


def main(folder):
    torch.set_num_threads(1)
    fit(folder / "first")
    start = time.monotonic()
    unbroken = fit(folder / "unbroken")
    seconds, rng, found = time.monotonic() - start, random.Random(0), []
    for number in range(KILLS):
        path = folder / str(number)
        if not (child := os.fork()):
            fit(path)
            os._exit(0)
        while not path.exists() and not os.waitpid(child, os.WNOHANG)[0]:
            time.sleep(1e-3)
        time.sleep(rng.uniform(0, seconds))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        resumed = load(path, disable_progbar=True)
        done = [chain.done for chain in resumed._loaded.runs]
        if number % 2:
            resumed.resume(schools)
        else:
            resumed = fit(path, seed=number)
        same = all(x.equal(by_chain(unbroken)[name]) for name, x in by_chain(resumed).items())
        found.append([done, same and resumed._diagnostics == unbroken._diagnostics])
    print(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
