"""The cache saves compiling, and nothing that happens to it changes a result."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from unittest import mock

import numpy as np
import pytest
import torch

from pyro_riemann.compiler.codegen import disk_cache, machine
from pyro_riemann.compiler.function import build

from .rig import assert_close, trace

POINT = np.linspace(0.5, 2.0, 40)
MATRIX = torch.arange(1600.0, dtype=torch.float64).cos().view(40, 40)
IN_ANOTHER_PROCESS = """
from tests.compiler.test_disk_cache import compiles
assert not compiles()
"""


def with_libraries(x):
    return MATRIX @ x.digamma().sin()


def compiles():
    """Whether LLVM has to, for a function that comes out right either way."""
    machine.machine_code.cache_clear()
    leaf, nodes = trace(with_libraries, POINT)
    with mock.patch.object(machine, "object_code", wraps=machine.object_code) as counter:
        function = build([leaf], nodes).instance()
    assert_close(function(POINT), with_libraries(torch.tensor(POINT)))
    return counter.called


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(disk_cache.SWITCH, str(tmp_path))
    assert compiles()
    return tmp_path / "code"


def test_another_process_finds_the_libraries_at_its_own_addresses(folder):
    subprocess.run([sys.executable, "-c", IN_ANOTHER_PROCESS], check=True)


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:-9], lambda x: x[:99] + bytes([x[99] ^ 1]) + x[100:]]
)
def test_a_damaged_entry_is_compiled_again(folder, damage):
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_an_entry_under_anothers_name_is_not_used(folder):
    (entry,) = folder.iterdir()
    key = sha256(b"other").digest()
    entry.rename(entry.with_stem(key.hex()))
    assert disk_cache.read(key) is None


@pytest.mark.parametrize("part", range(len(machine._toolchain())))
def test_another_version_or_processor_has_its_own_entries(folder, monkeypatch, part):
    target, parts = machine._target_machine, list(machine._toolchain())
    parts[part] += " "
    machines = [target(), target()]
    monkeypatch.setattr(machine, "_target_machine", machines.pop)
    monkeypatch.setattr(machine, "_toolchain", lambda: parts)
    assert compiles()


def test_the_switch(folder, monkeypatch):
    monkeypatch.setenv(disk_cache.SWITCH, "off")
    monkeypatch.chdir(folder)
    assert compiles()
    assert len([*folder.rglob("*")]) == 1


@pytest.mark.skipif(os.name != "posix", reason="reads POSIX permissions")
def test_only_a_private_folder_is_used(folder):
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))
    folder.chmod(0o777)
    assert compiles()


def test_a_writer_that_dies_leaves_no_entry(folder):
    key = sha256(b"killed").digest()
    with mock.patch("os.replace", side_effect=SystemExit), pytest.raises(SystemExit):
        disk_cache.write(key, b"code")
    assert disk_cache.read(key) is None
    assert not compiles()


def test_concurrent_writers_and_a_bounded_size(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 200_000)
    (folder / "notes.txt").write_text("not ours")

    def churn(seed):
        for number in np.random.default_rng(seed).integers(60, size=80).tolist():
            key, code = sha256(bytes([number])).digest(), bytes([number]) * 20_000
            assert disk_cache.read(key) in (None, code)
            disk_cache.write(key, code)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    churn(4)
    assert 0 < sum(path.stat().st_size for path in folder.glob("*.pyro_riemann")) <= 200_000
    assert (folder / "notes.txt").exists()
