"""Ctrl-C at any moment.

Python raises a signal's exception between any two instructions of the main thread, even inside the
code that frees a native object or restores a global. So all our work runs on another thread, where
an exception comes only at a ``checkpoint``, while the main thread waits.
"""

import contextvars
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

# A wait with no time-out misses a signal that another thread received, and every one on Windows.
_WAKE_SECONDS = 0.05

_thread = threading.local()


def checkpoint() -> None:
    """Raise the exception that has interrupted the wait for this thread, if one has."""
    if pending := getattr(_thread, "pending", None):
        raise pending.pop()


def sheltered[T](work: Callable[[], T], stop: Callable[[BaseException], None] | None = None) -> T:
    """The result of ``work``, which no signal can break into.

    After an interrupt, ``stop`` is told, and the work ends at its next checkpoint. It may handle
    the exception there. A second interrupt gives up waiting for that.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    pending: list[BaseException] = []
    outcome: dict[str, Any] = {}
    working, finished, device = threading.Lock(), threading.Lock(), torch.get_default_device()
    finished.acquire()

    def run() -> None:
        _thread.pending = pending
        with working, nullcontext() if device.type == "cpu" else device:
            try:
                checkpoint()
                outcome["result"] = work()
            except BaseException as error:
                outcome["error"] = error
        finished.release()

    try:
        threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
        while not finished.acquire(timeout=_WAKE_SECONDS):
            pass
    except BaseException as interrupt:
        pending.append(interrupt)
        if stop is not None:
            stop(interrupt)
        with working:
            if pending or not outcome:
                raise
    if "error" in outcome:
        raise outcome.pop("error")
    return outcome["result"]
