"""Call a function in a fresh process on one core, perhaps under another interpreter."""

import math
import os
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path


def call_in_fresh_process[Argument, Value](
    function: Callable[[Argument], Value], argument: Argument, python: str, seconds: float | None
) -> Value:
    """Return ``function(argument)``. Raise ``RuntimeError`` if it fails.

    Raise ``TimeoutError`` once the process has used ``seconds`` of CPU time, imports included.
    """
    # A virtual environment's interpreter is a link that must not be resolved.
    executable = os.path.abspath(python) if os.sep in python else python
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder) / "exchange.pickle"
        exchange.write_bytes(pickle.dumps((function, argument, seconds)))
        process = subprocess.run(
            [executable, "-m", __name__, str(exchange)],
            cwd=Path(__file__).parents[2],
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode == -signal.SIGXCPU:
            raise TimeoutError
        if process.returncode:
            print(process.stderr, file=sys.stderr)
            last_line = process.stderr.strip().rpartition("\n")[2]
            raise RuntimeError(last_line or f"exit status {process.returncode}")
        return pickle.loads(exchange.read_bytes())


def _serve(exchange: Path) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    function, argument, seconds = pickle.loads(exchange.read_bytes())
    if seconds:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(seconds), resource.RLIM_INFINITY))
    exchange.write_bytes(pickle.dumps(function(argument)))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
