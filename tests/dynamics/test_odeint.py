"""`odeint` against closed forms and SciPy. False-alarm rates are in `kernels.monte_carlo`."""

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import MCMC, NUTS
from scipy.integrate import solve_ivp
from torch.testing import assert_close

from pyro_riemann import RMHMC, SamplingWarning, odeint
from tests.kernels.monte_carlo import assert_mean
from tests.kernels.runs import diagnostic, run

either_method = pytest.mark.parametrize("stiff", [False, True])
TIMES = torch.tensor([0.0, 0.3, 1.0, 1.0, 2.5, 4.0, 9.0]).double()


def absorption(y, t, rates):
    gut, blood = y
    return torch.stack([-rates[0] * gut, rates[0] * gut - rates[1] * blood])


def blood_after(dose, elapsed, a, b):
    level = dose * a / (a - b) * ((-b * elapsed).exp() - (-a * elapsed).exp())
    return torch.where(elapsed >= 0, level, 0.0)


@either_method
@pytest.mark.parametrize("rtol", [1e-4, 1e-8])
def test_doses_and_two_derivatives_meet_the_tolerance(stiff, rtol):
    def solved(x):
        doses = (
            torch.stack([0 * x[3], x[3]]),
            torch.stack([x[2], 2 * x[2]])[:, None] * torch.eye(2)[0],
        )
        options = {"rtol": rtol, "atol": rtol / 100, "stiff": stiff, "doses": doses}
        return odeint(absorption, torch.zeros(2).double(), TIMES, x[:2], **options)[:, 1]

    def exact(x):
        return blood_after(x[2], TIMES, *x[:2]) + blood_after(2 * x[2], TIMES - x[3], *x[:2])

    def results(function):
        x = torch.tensor([1.7, 0.4, 1.2, 2.0]).double().requires_grad_()
        (slope,) = torch.autograd.grad((values := function(x)).sum(), x, create_graph=True)
        return values, slope / 10, torch.autograd.grad(slope.sum(), x)[0] / 100

    assert_close(results(solved), results(exact), rtol=3 * rtol, atol=3 * rtol)


@either_method
def test_a_forced_system_equals_scipys_and_depends_on_its_inputs_alone(stiff):
    def slope(y, t):
        return torch.tensor([y[0] * (1 + t.sin() / 2 - y[1]), y[1] * (y[0] - 1)], dtype=y.dtype)

    start, times = torch.tensor([2.0, 0.5]).double(), TIMES.unique()
    theirs = solve_ivp(
        lambda t, y: slope(torch.tensor(y), torch.tensor(t).double()),
        (0, 9), start, "DOP853", times, rtol=1e-11, atol=1e-12,
    )  # fmt: skip
    ours = odeint(slope, start, times, stiff=stiff)
    assert_close(ours, torch.tensor(theirs.y.T), rtol=3e-5, atol=0)
    odeint(slope, 9 * start, times, stiff=stiff)
    assert odeint(slope, start, times, stiff=stiff).equal(ours)


@either_method
def test_a_pulse_between_two_wanted_times_and_a_root_at_zero(stiff):
    def slope(y, t):
        return (-((t - 50) ** 2)).exp(), 1.0 * ((t >= 40) & (t < 45)), 1 - y[2].sqrt()

    ends = odeint(slope, torch.zeros(3).double(), [0, 100], stiff=stiff)[-1]
    assert_close(ends, torch.tensor([torch.pi**0.5, 5, 1]).double(), rtol=1e-3, atol=0)


def test_float32_data_are_compared_as_torch_would_or_refused():
    def means(decide):
        def model():
            level = pyro.sample("level", dist.Normal(0.0, 1.0))
            end = odeint(lambda y, t, k: level * decide(k), 0.0, [0, 1], torch.tensor(0.7).float())
            pyro.sample("y", dist.Normal(end[-1], 1.0), obs=torch.tensor(4.0))

        return run(RMHMC(model), 500).get_samples()["level"]

    assert_mean(means(lambda k: k >= 0.7), 2.0)
    with pytest.raises(ValueError, match="Compute that outside"):
        means(lambda k: (10 * k).floor())


def test_a_dose_at_no_time_is_not_ignored():
    assert odeint(lambda y, t: -y, 1.0, [0, 1], doses=([torch.nan], 1.0)).isnan().all()


def test_only_the_stiff_method_solves_robertsons_reactions():
    def slope(y, t):
        first, second, third = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return second - first, first - second - third, third

    start, times = torch.tensor([1.0, 0.0, 0.0]).double(), [0, 0.01, 40, 4e5]
    theirs = solve_ivp(
        lambda t, y: slope(y, t), (0, 4e5), start, "Radau", times, rtol=1e-9, atol=1e-14
    )
    ours = odeint(slope, start, times, stiff=True, atol=1e-12)
    assert_close(ours, torch.tensor(theirs.y.T), rtol=1e-5, atol=1e-12)
    assert odeint(slope, start, times).isnan().all(1).tolist() == [False, False, True, True]


def test_shapes_dtypes_and_a_dose_at_a_wanted_time():
    rates = torch.rand(3, 2)
    states = odeint(
        lambda y, t: -rates * y, torch.ones(3, 2), [0, 1], doses=([1], torch.ones(3, 2))
    )
    assert_close(states, torch.stack([torch.ones(3, 2), 1 + (-rates).exp()]))
    assert_close(odeint(lambda y, t: t, 1, [2.0, 4.0]), torch.tensor([1.0, 7.0]))
    times = torch.tensor([0.7, 1.1], dtype=torch.float64)
    assert odeint(lambda y, t: 0, 0.1, times, doses=([0.7, 1.1], 1)).tolist() == [1.1, 2.1]
    assert_close(odeint(lambda y, t: y, 1.0, [3.0]), torch.ones(1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"t": [1.0, 0.0]}, "`t` must not decrease"),
        ({"t": 1.0}, "`t` must be a vector"),
        ({"rtol": 0}, "`rtol`"),
        ({"max_steps": 1.5}, "`max_steps`"),
        ({"doses": ([-1.0], [1.0, 1.0])}, "not lie before"),
        ({"doses": ([1.0], [1.0, 1.0, 1.0])}, "`doses` needs"),
        ({"f": lambda y, t: y[0]}, "but `y0` has"),
        ({"f": lambda y, t: y if t > 1 else -y}, "torch.where"),
        ({"f": lambda y, t: y * pyro.sample("k", dist.Normal(0.0, 1.0))}, "site 'k'"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        odeint(**{"f": lambda y, t: -y, "y0": [1.0, 2.0], "t": [0.0, 2.0]} | changes)


LEVELS = torch.tensor([0.1, 0.5, 0.6, 0.8, 0.4, 0.3, 0.0])


def elimination(stiff=False):
    rate = pyro.sample("rate", dist.LogNormal(-1.0, 0.5))
    states = odeint(absorption, [1.0, 0.0], TIMES.float(), (2.0, rate), stiff=stiff, max_steps=150)
    pyro.sample("y", dist.Normal(states[:, 1], 0.15).to_event(1), obs=LEVELS)


def exact_rate():
    logs = torch.linspace(-4, 2, 2000).double()
    gaps = blood_after(1.0, TIMES, 2.0, logs.exp()[:, None]) - LEVELS
    return float((-2 * (logs + 1) ** 2 - gaps.square().sum(1) / 0.045).softmax(0) @ logs.exp())


@pytest.mark.parametrize(
    ("metric", "stiff"), [("auto", False), ("auto", True), ("softabs", False), ("fisher", False)]
)
def test_a_model_is_compiled_and_right(metric, stiff):
    mcmc = run(RMHMC(elimination, metric=metric), 800, stiff)
    assert diagnostic(mcmc, "compiled")
    assert_mean(mcmc.get_samples()["rate"], exact_rate())


def test_a_rough_solve_stays_compiled():
    def model():
        rate = pyro.sample("rate", dist.LogNormal(1.0, 0.2))
        end = odeint(lambda y, t: rate * y * (1 - y), 0.01, [0.0, 2.0], rtol=0.1, atol=0.01)[-1]
        pyro.sample("y", dist.Normal(end, 0.02), obs=torch.tensor(0.7))

    for _ in range(8):
        assert diagnostic(run(RMHMC(model), 5, warmup=20), "compiled")


def test_it_runs_under_nuts():
    mcmc = MCMC(NUTS(elimination), 200, 50, disable_progbar=True)
    mcmc.run()
    rates = mcmc.get_samples()["rate"]
    assert abs(rates.mean() - exact_rate()) < 0.5 * rates.std()


def test_a_failed_solve_is_a_rejection_that_the_verdict_reports():
    def model():
        start = pyro.sample("start", dist.Normal(0.0, 1.0))
        pyro.factor(
            "exists", 1e-9 * odeint(lambda y, t: y * y, start, [0.0, 1.0], max_steps=300)[-1].tanh()
        )

    with pytest.warns(SamplingWarning, match="cut off"):
        starts = run(RMHMC(model), 1500).get_samples()["start"]
    assert starts.max() < 1
    assert_mean(starts, -0.2876)
