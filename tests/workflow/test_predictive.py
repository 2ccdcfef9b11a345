"""Labels, predictive groups and enumerated sites in `to_arviz`."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import MCMC
from torch.testing import assert_close

from pyro_riemann import RMHMC, to_arviz
from pyro_riemann.workflow.inference_data import import_arviz

from ..kernels.monte_carlo import assert_mean, assert_moments
from .runs import by_chain, nested_intervals, run, schools

az = import_arviz()
pytestmark = pytest.mark.filterwarnings("ignore::pyro_riemann.SamplingWarning")
Y = torch.tensor([-1.3, 0.2, 0.9, 2.4]).double()


def pooled(group, name):
    return torch.tensor(group[name].values).flatten(0, 1)


def unplated():
    mean = pyro.sample("mean", dist.Normal(1.0, 2.0))
    pyro.deterministic("double", 2 * mean)
    pyro.sample("y", dist.Normal(mean, 1.0), obs=Y)


def mixture(second=False):
    weight, shift = (
        pyro.sample("weight", dist.Beta(2.0, 2.0)),
        pyro.sample("shift", dist.Gamma(4.0, 2.0)),
    )
    with pyro.plate("rows", 4):
        z = pyro.sample("z", dist.Bernoulli(weight))
        pyro.sample("y", dist.Normal(shift * z, 1.0), obs=Y)
        if second:
            pyro.sample("w", dist.Normal(z, 2.0), obs=-Y)


def test_predictions_have_their_exact_moments():
    data = run(RMHMC(unplated), draws=600).to_arviz(True, posterior_predictive=True, prior=1000)
    variance = 1 / (1 / 4 + 4)
    mean = variance * (1 / 4 + Y.sum())
    new = pooled(data.posterior_predictive, "y")
    assert new.shape == (1200, 4)
    assert_moments(new, mean, (1 + variance) ** 0.5)
    assert_moments(new - pooled(data.posterior, "mean")[:, None], 0.0, 1.0)
    assert_moments(pooled(data.prior, "double"), 2.0, 4.0)
    assert_moments(pooled(data.prior_predictive, "y"), 1.0, 5**0.5)
    assert az.loo(data, pointwise=True).pareto_k.shape == (4,)
    plot = az.plot_ppc if az.__version__.startswith("0.") else az.plot_ppc_dist
    assert plot(data) is not None


def test_labels():
    mcmc, names = run(RMHMC(schools)), ["a", "b", "$c$", "d"]
    data = mcmc.to_arviz(True, coords={"schools": names})
    assert_close(
        pooled(data.posterior.sel(schools="$c$"), "theta"), mcmc.get_samples()["theta"][:, 2]
    )
    assert list(data.log_likelihood["schools"]) == names
    data = mcmc.to_arviz(dims={"theta": ["place"]}, coords={"place": names})
    assert data.posterior["theta"].dims == ("chain", "draw", "place")
    for options, message in [
        ({"coords": {"schools": names[1:]}}, "must list 4 labels"),
        ({"coords": {"school": names}}, r"`coords` names \['school'\]"),
        ({"dims": {"beta": ["x"]}}, r"`dims` names \['beta'\]"),
        ({"dims": {"theta": ["x", "y"]}}, "must list 1 names"),
    ]:
        with pytest.raises(ValueError, match=message):
            mcmc.to_arviz(**options)


@pytest.mark.parametrize("second", [False, True])
def test_enumerated_sites_are_drawn_and_summed_out(second):
    mcmc = run(RMHMC(mixture), second, draws=300)
    data = mcmc.to_arviz(True, enumerated=True, posterior_predictive=True)
    weight, shift = (mcmc.get_samples()[name][:, None] for name in ("weight", "shift"))
    z = torch.tensor([0.0, 1.0])[:, None, None]
    before = dist.Bernoulli(weight).log_prob(z) + second * dist.Normal(z, 2.0).log_prob(-Y)
    after = before + dist.Normal(shift * z, 1.0).log_prob(Y)
    assert_close(pooled(data.log_likelihood, "y"), after.logsumexp(0) - before.logsumexp(0))
    assert data.log_likelihood["y"].dims == data.posterior["z"].dims == ("chain", "draw", "rows")
    drawn = pooled(data.posterior, "z")
    assert_mean(drawn - after.softmax(0)[1], 0.0)
    assert_moments(pooled(data.posterior_predictive, "y") - shift * drawn, 0.0, 1.0)


def test_enumerated_draws_follow_scales_and_masks():
    shown = torch.tensor([True, True, False, True])

    def model():
        mean = pyro.sample("mean", dist.Normal(0.0, 0.3))
        with pyro.plate("rows", 4):
            z = pyro.sample("z", dist.Bernoulli(0.3))
            loc = pyro.deterministic("loc", mean + z, event_dim=0)
            with pyro.poutine.scale(scale=4.0), pyro.poutine.mask(mask=shown):
                pyro.sample("y", dist.Normal(loc, 2.0), obs=Y.where(shown, torch.nan))

    found = run(RMHMC(model), draws=400).to_arviz(enumerated=True).posterior
    mean, z = pooled(found, "mean")[:, None], pooled(found, "z")
    gain = 4 * shown * ((Y - mean) ** 2 - (Y - mean - 1) ** 2) / 8
    assert_mean(z - (gain + np.log(0.3 / 0.7)).sigmoid(), 0.0)
    assert_close(pooled(found, "loc"), mean + z)


def test_data_that_broadcast_against_an_event():
    def model():
        mean = pyro.sample("mean", dist.Normal(torch.zeros(1), 1.0).to_event(1))
        pyro.sample("y", dist.Normal(mean, 1.0).mask(True).to_event(1), obs=Y)

    data = run(RMHMC(model), draws=200).to_arviz(posterior_predictive=True)
    noise = pooled(data.posterior_predictive, "y") - pooled(data.posterior, "mean")
    assert_moments(noise[:, 0] - noise[:, 3], 0.0, 2**0.5)


def test_with_no_fixed_data_it_says_so():
    def model():
        pyro.sample("y", dist.Normal(0.0, 1.0), obs=Y - pyro.sample("x", dist.Normal(0.0, 1.0)))

    with pytest.warns(UserWarning, match="no site that observes fixed data"):
        run(RMHMC(model)).to_arviz(True)


def test_a_moving_support_is_exported_without_a_run_for_each_draw():
    runs = []

    def model():
        runs.append(nested_intervals())

    mcmc = run(RMHMC(model), draws=300)
    runs.clear()
    found = mcmc.to_arviz()
    assert len(runs) < 50
    upper, x = (pooled(found.posterior, name) for name in ("upper", "x"))
    jacobian = (upper - 1) * (2 - upper) * x * (1 - x / upper)
    assert_close(pooled(found.sample_stats, "lp"), (jacobian / upper).log())


def switch():
    mean = pyro.sample("mean", dist.Normal(0.0, 1.0))
    z = pyro.sample("z", dist.Bernoulli(0.5))
    with pyro.plate("rows", 4):
        pyro.sample("y", dist.Normal(mean * z, 1.0), obs=Y)


def chain():
    mean, z = pyro.sample("mean", dist.Normal(0.0, 1.0)), 0.0
    for t in pyro.markov(range(4)):
        z = pyro.sample(f"z{t}", dist.Bernoulli(0.2 + 0.6 * z))
        pyro.sample(f"y{t}", dist.Normal(mean * z, 1.0), obs=Y[t])


@pytest.mark.parametrize("model", [switch, chain])
def test_rows_that_are_tied_have_no_pointwise_likelihood(model):
    mcmc = run(RMHMC(model))
    with pytest.raises(ValueError, match="tie its rows together"):
        mcmc.to_arviz(True)
    found = mcmc.to_arviz(enumerated=True).posterior
    assert all(np.isin(found[k], [0, 1]).all() for k in ("z", "z3") if k in found)
    assert len(found.data_vars) > 1


def test_a_prior_that_cannot_be_drawn_is_refused():
    def penalised():
        pyro.factor("penalty", -pyro.sample("x", dist.Normal(0.0, 1.0)).abs())

    def flat():
        x = pyro.sample("x", dist.ImproperUniform(dist.constraints.real, (), ()))
        pyro.sample("y", dist.Normal(x, 1.0), obs=Y)

    for model, message in ((penalised, "'penalty'"), (flat, "'x' has no sampler")):
        with pytest.raises(ValueError, match=message):
            run(RMHMC(model)).to_arviz(prior=True)


def test_pyros_runner_gives_the_same_groups():
    mcmc = MCMC(RMHMC(schools), 60, num_chains=2, disable_progbar=True)
    mcmc.run()
    data = to_arviz(mcmc, True, posterior_predictive=True)
    expected = dist.Normal(by_chain(mcmc)["theta"], 10.0).log_prob(torch.tensor([28.0, 8, -3, 7]))
    assert_close(torch.tensor(data.log_likelihood["y"].values), expected)
    assert data.posterior_predictive["y"].dims == ("chain", "draw", "schools")


def test_pyros_runner_refuses_changed_data():
    y = Y.clone()
    kernel = RMHMC(
        lambda: pyro.sample("y", dist.Normal(pyro.sample("x", dist.Normal(0.0, 1.0)), 1.0), obs=y)
    )
    mcmc = MCMC(kernel, 30, disable_progbar=True)
    mcmc.run()
    y += 1
    with pytest.raises(RuntimeError, match="have changed"):
        to_arviz(mcmc, True)


def test_the_summarys_errors_and_tails_are_arvizs(capsys):
    mcmc = run(RMHMC(schools), draws=400)
    mcmc.summary()
    header, *rows = (line.split() for line in capsys.readouterr().out.splitlines() if line)
    found, data = dict(zip(header, map(float, rows[1][1:]))), mcmc.to_arviz()
    assert rows[1][0] == "tau"
    assert found["mcse"] == pytest.approx(float(az.mcse(data)["tau"]), rel=0.06)
    tails = az.ess(data, method="tail", prob=(0.05, 0.95))
    assert found["tail_ess"] == pytest.approx(float(tails["tau"]), rel=0.06)
