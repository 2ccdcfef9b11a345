"""Runs that the first release pickled open whole."""

import pickle
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    return lambda name: pickle.loads((HERE / f"{name}.pkl").read_bytes())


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
