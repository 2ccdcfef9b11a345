"""`compare`. False-alarm rates are in `kernels.monte_carlo`, and 0.001 for a disagreement."""

from functools import partial

import pyro
import pyro.distributions as dist
import pytest
import torch
from matplotlib.text import Text
from pyro.infer import NUTS

from examples import eight_schools
from pyro_riemann import MMALA, RMHMC, compare

from ..kernels import models
from ..kernels.monte_carlo import assert_mean

quietly = partial(compare, disable_progbar=True, num_chains=2)


def test_eight_schools():
    model = eight_schools.model
    # Pyro's NUTS is too slow to have the same budget here. The depth limit bounds its time.
    kernels = {"NUTS": NUTS(model, max_tree_depth=4, target_accept_prob=0.6)}
    short = quietly(model, kernels=kernels, num_samples=100)
    assert short.results["NUTS"].diverging.any()
    assert short.results["NUTS"].ess_per_second is None
    assert "not converged" in repr(short)

    # A step of a set size is never halved, and so misses the neck.
    fixed = RMHMC(model, metric="constant", step_size=0.4, adapt_step_size=False)
    kernels = {"constant": fixed, "RMHMC": RMHMC(model)}
    comparison = quietly(model, kernels=kernels, num_samples=3000, warmup_steps=500)
    plain, ours = comparison.results.values()
    assert plain.diverging.sum() > 10 * ours.diverging.sum()
    assert ours.ess_per_second == ours.min_ess / ours.seconds
    tau = torch.tensor(ours.draws[..., comparison.labels.index("tau")]).flatten()
    grid, weights = eight_schools.exact_posterior()
    assert_mean(tau.log(), weights @ grid.log())
    assert "tau" in comparison.disagreements["constant", "RMHMC"]


def test_default_kernels_take_arguments_and_agree(capsys):
    comparison = compare(models.normal, (3.0,), {"sd": 0.1}, None, 100, num_chains=2)
    assert list(comparison.results) == ["NUTS", "RMHMC"]
    assert not comparison.disagreements
    assert all(abs(x.draws.mean() - 3) < 0.1 for x in comparison.results.values())
    assert sum("%|" in line for line in capsys.readouterr().err.split("\n")) == 1
    assert len(comparison.plot().axes) == 3


def test_kernels_serve_twice():
    kernels = {"NUTS": NUTS(models.gamma)}
    for _ in range(2):
        result = quietly(models.gamma, kernels=kernels, num_samples=10).results["NUTS"]
        assert result.draws.shape == (2, 10, 1)


def test_names_stay_text_and_only_the_differing_site_is_named():
    site, sampler = r"<b>$\nonsense$</b>", r"_<i>$\frac$"

    def model(sd):
        pyro.sample(site, dist.Normal(0.0, sd))
        pyro.sample("factor", dist.LKJCholesky(2, 3.0))

    kernels = {sampler: RMHMC(partial(model, 1.0)), "wide": MMALA(partial(model, 3.0))}
    comparison = quietly(model, kernels=kernels, num_samples=2000, warmup_steps=300)
    assert comparison.disagreements == {(sampler, "wide"): [site]}
    assert comparison.labels == [site, "factor[1, 0]", "factor[1, 1]"]
    page = comparison._repr_html_()
    assert "&lt;b&gt;" in page
    assert not any(tag in page for tag in ("<b>", "<i>"))
    figure = comparison.plot()
    figure.canvas.draw()
    assert {site, sampler} <= {text.get_text() for text in figure.findobj(Text)}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("args", torch.ones(3)),
        ("kwargs", [1]),
        ("kernels", [RMHMC(models.normal)]),
        ("kernels", {"RMHMC": RMHMC}),
        ("kernels", {}),
        ("num_samples", 2),
        ("warmup_steps", -1),
        ("num_chains", 1),
    ],
)
def test_bad_input_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        compare(models.normal, **{name: value})
