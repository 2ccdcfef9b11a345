"""`save`, `load` and checkpoints."""

import errno
import json
import os
import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import MCMC

from pyro_riemann import MMALA, RMHMC, MetropolisHastings, SoftAbs, load, save
from pyro_riemann.workflow import archive, saved

from .runs import assert_same_draws, by_chain, nested_intervals, run, schools

pytestmark = pytest.mark.filterwarnings("ignore::pyro_riemann.SamplingWarning")
Y = torch.tensor([0.3, -1.2, 0.8, 2.1, -0.4])


def groups(y):
    scale = pyro.sample("../sca le", dist.HalfNormal(1.0))
    with pyro.plate("groups", len(y)):
        effect = pyro.sample("effect", dist.Normal(0.0, scale))
        pyro.sample("y", dist.Normal(effect, 1.0), obs=y)


def walk():
    scale = pyro.sample("scale", dist.HalfNormal(0.3))
    steps = pyro.sample("steps", dist.Normal(torch.zeros(20), 1.0).to_event(1))
    pyro.sample("y", dist.Poisson((scale * steps.cumsum(0)).exp()).to_event(1), obs=torch.ones(20))


def branching():
    x = pyro.sample("x", dist.Normal(0.0, 1.0))
    pyro.sample("y", dist.Normal(x if x > 0 else 2 * x, 1.0), obs=torch.tensor(0.2))


KERNELS = {
    "default": lambda: RMHMC(schools),
    "path": lambda: RMHMC(walk),
    "branching": lambda: RMHMC(branching),
    "moving support": lambda: RMHMC(nested_intervals, full_mass=[("upper", "x")]),
    "softabs": lambda: RMHMC(schools, metric=SoftAbs(1.0), num_steps=3),
    "fisher": lambda: MMALA(schools, metric="fisher", simplified=True),
    "random walk": lambda: MetropolisHastings(schools),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run [1].zip"


@pytest.mark.parametrize("name", KERNELS)
def test_a_loaded_run_is_whole_and_goes_on_as_an_unbroken_one(name, path, capsys):
    mcmc = run(KERNELS[name](), thinning=2)
    mcmc.save(path)
    loaded = load(path, disable_progbar=True)
    assert_same_draws(loaded, mcmc)
    summaries = [x.summary() or capsys.readouterr().out for x in (mcmc, loaded)]
    assert summaries[0] == summaries[1]
    loaded.resume(mcmc.kernel.model)
    loaded.extend(30)
    assert_same_draws(loaded, run(KERNELS[name](), draws=90, thinning=2))


@pytest.mark.parametrize("name", KERNELS)
def test_every_checkpoint_leads_to_the_same_draws(name, path, monkeypatch):
    files, write = [], saved.write

    def keeping(place, value):
        write(place, value)
        files.append(place.read_bytes())

    monkeypatch.setattr("pyro_riemann.chain._BATCH_DRAWS", 23)
    monkeypatch.setattr("pyro_riemann.workflow.scheduling._WRITING_SHARE", np.inf)
    with monkeypatch.context() as patch:
        patch.setattr(saved, "write", keeping)
        options = {"warmup": 600, "draws": 100, "num_workers": 1}
        mcmc = run(KERNELS[name](), checkpoint=path, checkpoint_seconds=1e-9, **options)
    assert_same_draws(mcmc, run(KERNELS[name](), **options))
    assert len(files) > 25
    for contents in files[:: len(files) // 6]:
        path.write_bytes(contents)
        assert_same_draws(run(KERNELS[name](), seed=5, checkpoint=path, **options), mcmc)


def test_twenty_kills(tmp_path):
    command = [sys.executable, "-W", "ignore", "-m", "tests.workflow.killed_runs", str(tmp_path)]
    root = Path(__file__).parents[2]
    done, same = zip(*json.loads(subprocess.check_output(command, cwd=root, timeout=600)))
    assert same == (True,) * 20
    assert any(min(counts) < 3000 for counts in done), "None was killed in warm-up."
    assert not list(tmp_path.glob("*.unfinished"))


def test_workers_elsewhere_save_each_chain_that_ends(path):
    class Elsewhere(Executor):
        submit = ThreadPoolExecutor(1).submit

    mcmc = run(RMHMC(schools), checkpoint=path, executor=Elsewhere())
    assert_same_draws(load(path), mcmc)


def test_float32_draws_and_dropped_sites(path):
    torch.set_default_dtype(torch.float32)
    mcmc = run(RMHMC(groups), Y.float(), save_params=["../sca le"])
    mcmc.save(path)
    torch.set_default_dtype(torch.float64)
    loaded = load(path)
    loaded.save(path)
    loaded = load(path)
    loaded.resume(groups, Y.float())
    for each in (mcmc, loaded):
        each.extend(10)
    assert_same_draws(loaded, mcmc)


def test_a_loaded_run_exports_its_plates_without_the_model(path):
    run(RMHMC(groups), Y).save(path)
    loaded = load(path)
    assert loaded.to_arviz().posterior["effect"].dims == ("chain", "draw", "groups")
    for call in (lambda: loaded.to_arviz(True), lambda: loaded.extend(1), loaded.run):
        with pytest.raises(RuntimeError, match="resume"):
            call()
    loaded.resume(groups, y=Y)
    assert loaded.to_arviz(True).log_likelihood["y"].shape == (2, 60, 5)


def test_a_run_of_pyros_runner_keeps_its_draws(path):
    mcmc = MCMC(RMHMC(groups), 60, num_chains=2, disable_progbar=True)
    mcmc.run(Y)
    save(mcmc, path)
    loaded = load(path)
    assert_same_draws(loaded, mcmc)
    assert loaded.to_arviz().posterior["effect"].dims == ("chain", "draw", "groups")
    with pytest.raises(RuntimeError, match="warm_start"):
        loaded.resume(groups, Y)


def test_functions_of_the_kernel_must_be_given_again(path):
    def kernel():
        return RMHMC(potential_fn=lambda x: x["x"] ** 2 / 2, metric=lambda x: 1 + x["x"][None] ** 2)

    mcmc = run(kernel(), initial_params={"x": torch.tensor([0.0, 1.0])})
    mcmc.save(path)
    loaded = load(path)
    with pytest.raises(TypeError, match="'metric', 'potential_fn'"):
        loaded.resume(schools)
    loaded.resume(kernel())
    for each in (mcmc, loaded):
        each.extend(10)
    assert_same_draws(loaded, mcmc)


@pytest.mark.parametrize(
    ("model", "data"), [(groups, [Y + torch.eye(5)[0] * 1e-6]), (groups, [Y[:4]]), (schools, [])]
)
def test_another_model_or_other_data_are_refused(model, data, path):
    mcmc = run(RMHMC(groups), Y, checkpoint=path)
    before, loaded = path.read_bytes(), load(path)
    with pytest.raises(RuntimeError, match="model or its data have changed"):
        loaded.resume(model, *data)
    with pytest.raises(RuntimeError, match="(?s)have changed.*is kept"):
        run(RMHMC(model), *data, checkpoint=path)
    assert path.read_bytes() == before
    loaded.resume(groups, Y)
    assert_same_draws(loaded, mcmc)


def test_other_settings_are_refused_and_more_draws_are_made(path):
    run(RMHMC(groups), Y, checkpoint=path)
    with pytest.raises(ValueError, match="max_tree_depth=10, not 5; warmup_steps=100, not 90"):
        run(RMHMC(groups, max_tree_depth=5), Y, warmup=90, checkpoint=path)
    assert_same_draws(
        run(RMHMC(groups), Y, draws=80, checkpoint=path), run(RMHMC(groups), Y, draws=80)
    )


def test_a_warm_up_that_was_not_given_stays_that_of_the_checkpoint(path):
    run(RMHMC(schools), warmup=None, checkpoint=path)
    longer = run(RMHMC(schools), draws=80, warmup=None, checkpoint=path)
    assert_same_draws(longer, run(RMHMC(schools), draws=80, warmup=60))


def test_a_full_disk_keeps_the_last_file_and_the_draws(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def hook(kernel, params, stage, i):
        if stage.startswith("Sample") and i == 70:
            monkeypatch.setattr(os, "fsync", full)

    mcmc = run(RMHMC(schools), checkpoint=path, hook_fn=hook)
    with pytest.raises(OSError, match="No space left.*unchanged") as raised:
        mcmc.extend(30)
    assert raised.value.errno == errno.ENOSPC
    assert by_chain(mcmc)["mu"].shape == (2, 90)
    assert_same_draws(load(path), run(RMHMC(schools)))
    assert list(path.parent.iterdir()) == [path]


def test_a_missing_folder_is_refused_before_any_draw(path):
    with pytest.raises(FileNotFoundError, match="cannot be saved"):
        run(RMHMC(schools), checkpoint=path / "run", hook_fn=lambda *_: pytest.fail("It ran."))


def test_no_truncated_or_damaged_file_opens_wrongly(path):
    mcmc = run(RMHMC(schools))
    mcmc.save(path)
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for length in (0, 1, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated or damaged"):
            load(path)
    for place in rng.integers(1, len(whole), 60):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            loaded = load(path)
        except ValueError:
            refused += 1
        else:
            assert_same_draws(loaded, mcmc)
    assert refused > 40


def test_a_newer_format_is_refused(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", archive.FORMAT + 1)
        run(RMHMC(schools)).save(path)
    with pytest.raises(ValueError, match="format 2.*Upgrade"):
        load(path)


def test_a_file_runs_no_code(path, monkeypatch):
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("It was unpickled."))
    for contents in (["Popen", {"args": "true"}], ["array", 0]):
        with zipfile.ZipFile(path, "w") as file:
            file.writestr("pyro_riemann.json", json.dumps({"format": 1, "contents": contents}))
            with file.open("0.npy", "w") as member:
                np.save(member, np.array([print], object))
        with pytest.raises(ValueError, match="not a saved run"):
            load(path, allow_pickle=True)


def test_arrays_of_the_wrong_size_never_reach_the_engine(path):
    mcmc = run(RMHMC(schools))
    state = mcmc._runs[0].state
    maps = state.parameters.transforms
    maps = maps._replace(affine=maps.affine._replace(scale=np.ones(1)))
    mcmc._runs[0].state = state._replace(parameters=state.parameters._replace(transforms=maps))
    mcmc.save(path)
    with pytest.raises(ValueError, match="damaged"):
        load(path).resume(schools)
