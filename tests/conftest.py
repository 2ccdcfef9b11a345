import os

import pyro
import pytest
import torch

from pyro_riemann.compiler.codegen import disk_cache

# The tests run in several processes, on small tensors.
torch.set_num_threads(1)


@pytest.fixture(autouse=True, scope="session")
def own_disk_cache(tmp_path_factory):
    """It starts cold, unless the environment names one."""
    os.environ.setdefault(disk_cache.SWITCH, str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def clean_state():
    pyro.set_rng_seed(0)
    pyro.clear_param_store()
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(before)
