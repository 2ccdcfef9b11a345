"""After an interrupt or an exception anywhere, the process is sound."""

import gc
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import llvmlite.binding as llvm
import pytest

from pyro_riemann.compiler.codegen import machine
from pyro_riemann.interrupts import checkpoint, sheltered

from . import interrupted_fits

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
EMPTY = "define void @prepare() { ret void }\ndefine void @run() { ret void }"


@pytest.mark.parametrize("driver", ["ParallelMCMC", "by hand"])
def test_fits_that_are_interrupted_at_any_moment(driver):
    command = [sys.executable, "-m", interrupted_fits.__name__, driver]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode()


def test_sheltered_work_is_interrupted_only_at_a_checkpoint():
    steps, told = [], threading.Event()

    def work():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        told.wait(60)
        time.sleep(0.05)
        steps.append("went on")
        checkpoint()
        steps.append("too far")

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sheltered(work, lambda _: told.set())
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert steps == ["went on"]


def test_half_built_code_is_freed_before_its_context(monkeypatch):
    def fail(*_):
        raise MemoryError

    freed, close = [], llvm.ffi.ObjectRef.close
    with monkeypatch.context() as patch, pytest.raises(MemoryError) as raised:
        patch.setattr(llvm, "create_mcjit_compiler", fail)
        machine.MachineCode(EMPTY)
    raised.value.cycle = raised.value
    monkeypatch.setattr(
        llvm.ffi.ObjectRef, "close", lambda x: (x.closed or freed.append(type(x)), close(x))
    )
    del raised
    gc.collect()
    assert llvm.ContextRef not in freed
    machine.MachineCode(EMPTY)
    order = [kind for kind in freed if kind in (llvm.ModuleRef, llvm.ContextRef)]
    assert order[:2] == [llvm.ModuleRef, llvm.ContextRef]
