"""LLVM IR becomes machine code for this processor."""

import ctypes
import weakref
from functools import lru_cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

ENTRY = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)

# LLVM's objects for code that is out of use, each list in the order of its making. The garbage
# collector would free them in any order and on any thread, and a module must go before its context.
_retired: list[list[Any]] = []


def _free_retired() -> None:
    while _retired:
        for native in reversed(_retired.pop()):
            native.close()


class MachineCode:
    """The addresses of ``prepare`` and ``run``, which are valid while this object lives."""

    def __init__(self, text: str) -> None:
        _free_retired()
        owned: list[Any] = []
        weakref.finalize(self, _retired.append, owned).atexit = False

        def own(native: Any) -> Any:
            owned.append(native)
            return native

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        # A context of its own lets LLVM free everything that it built for this module.
        context = own(llvm.create_context())
        target = llvm.Target.from_triple(llvm.get_process_triple())
        cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        machine = own(target.create_target_machine(cpu=cpu, features=features, jit=True))
        module = own(llvm.parse_assembly(text, context))
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        # The code is flat loops, which a higher level takes longer over and makes no faster.
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        options.loop_vectorization = options.loop_interleaving = True
        # Writing out a loop of fifty gathers can take LLVM ten seconds, and gains nothing.
        options.loop_unrolling = False
        with llvm.create_pass_builder(machine, options) as builder:
            passes = builder.getModulePassManager()
            passes.run(module, builder)
            # llvmlite's own `close` frees nothing here, and the passes hold 70 kB or more.
            NewPassManager._dispose(passes)
            passes.detach()
        engine = own(llvm.create_mcjit_compiler(module, machine))
        engine.finalize_object()
        self.prepare = engine.get_function_address("prepare")
        self.run = engine.get_function_address("run")


@lru_cache(16)
def machine_code(text: str) -> MachineCode:
    return MachineCode(text)
