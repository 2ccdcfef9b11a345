"""Runs that the first release pickled open whole."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import pyro_riemann

HERE = Path(__file__).parent


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    return lambda name: pyro_riemann.load(HERE / f"{name}.pkl", allow_pickle=True)


@pytest.mark.parametrize("name", ["pyro_mcmc", "parallel_mcmc"])
def test_draws_diagnostics_and_summary(name, load, capsys):
    mcmc, expected = load(name), np.load(HERE / f"{name}.npz")
    draws = mcmc.get_samples(group_by_chain=True)
    assert set(draws) == set(expected)
    for site, values in draws.items():
        np.testing.assert_array_equal(values, expected[site])
    assert set(mcmc.diagnostics()["metric"].values()) == {"hierarchical"}
    mcmc.summary()
    assert "effect[0]" in capsys.readouterr().out
    assert pickle.loads(pickle.dumps(mcmc)).get_samples().keys() == draws.keys()


def test_it_is_judged_and_exported_but_not_continued(load, capsys):
    mcmc = load("parallel_mcmc")
    mcmc.summary()
    assert "ESS is" in capsys.readouterr().out
    likelihoods = mcmc.to_arviz(log_likelihood=True).log_likelihood["y"].values
    residuals = mcmc._args[0] - mcmc.get_samples(group_by_chain=True)["effect"]
    np.testing.assert_allclose(likelihoods, -(residuals**2 + np.log(2 * np.pi)) / 2, 1e-5)
    with pytest.raises(RuntimeError, match="may have changed"):
        mcmc.extend(5)


def test_a_pickle_is_opened_only_if_it_is_trusted():
    with pytest.raises(ValueError, match="allow_pickle"):
        pyro_riemann.load(HERE / "pyro_mcmc.pkl")


def test_a_run_of_this_version_opens_and_goes_on(load, tmp_path):
    mcmc = load("parallel_mcmc")
    mcmc.run(*mcmc._args)
    (tmp_path / "run.pkl").write_bytes(pickle.dumps(mcmc))
    again = pyro_riemann.load(tmp_path / "run.pkl", allow_pickle=True)
    for each in (mcmc, again):
        each.extend(5)
    assert again.get_samples()["scale"].equal(mcmc.get_samples()["scale"])
