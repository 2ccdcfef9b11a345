"""The calls of `ParallelMCMC`. False-alarm rates are in `kernels.monte_carlo`."""

import copy
import pickle
import signal
import threading

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import NUTS
from threadpoolctl import threadpool_info, threadpool_limits

from pyro_riemann import MMALA, RMHMC, ParallelMCMC, SamplingWarning, UncompiledWarning

from ..kernels import models
from ..kernels.monte_carlo import assert_follows, assert_moments
from ..kernels.runs import may_warn_of_failures
from ..kernels.test_reuse import global_state
from .runs import assert_same_draws, by_chain, nested_intervals, run, schools, with_parameter


def test_each_chain_is_right():
    for chain in by_chain(run(RMHMC(models.gamma), draws=2000, warmup=300))["x"]:
        assert_follows(chain, models.gamma_posterior())


def test_dependent_support():
    samples = run(RMHMC(nested_intervals), draws=2000, warmup=300).get_samples()
    assert_follows(samples["x"] / samples["upper"], dist.Uniform(0.0, 1.0))


def test_potential_fn_with_a_start_for_each_chain():
    kernel = RMHMC(potential_fn=models.quadratic_potential)
    mcmc = run(kernel, draws=1000, initial_params={"x": torch.zeros(2, 3)})
    assert_moments(mcmc.get_samples()["x"], torch.ones(3), 1.0)


@pytest.mark.parametrize("starts", [[-7.0], [-7.0, 9.0]])
def test_chains_begin_at_their_initial_params(starts):
    kernel = MMALA(models.normal, step_size=1e-4, adapt_step_size=False)
    given = {"x": torch.tensor(starts).squeeze()}
    mcmc = run(kernel, draws=1, warmup=0, chains=len(starts), initial_params=given)
    assert mcmc.get_samples()["x"].tolist() == pytest.approx(starts, abs=0.01)


def test_an_uncompiled_model_warns_once_and_is_safe_on_threads():
    def model():
        x = pyro.sample("x", dist.Normal(0.0, 1.0))
        pyro.sample("y", dist.Normal(x if x.item() > 0 else 2 * x, 1.0), obs=torch.tensor(0.5))

    with pytest.warns(UncompiledWarning) as caught:
        threaded = run(RMHMC(model, max_tree_depth=2), num_workers=2)
    assert [x.category for x in caught].count(UncompiledWarning) == 1
    assert_same_draws(threaded, run(threaded.kernel, num_workers=1))


def test_thinning_keeps_every_third_draw_and_counts_all_the_work():
    thin, full = (
        run(RMHMC(models.gamma), draws=200, thinning=3),
        run(RMHMC(models.gamma), draws=600),
    )
    assert by_chain(thin)["x"].equal(by_chain(full)["x"][:, 2::3])
    assert thin.diagnostics()["steps"] == full.diagnostics()["steps"]


def test_save_params():
    some, every = run(RMHMC(schools), save_params=["theta", "tau"]), run(RMHMC(schools))
    expected = {name: by_chain(every)[name] for name in ("tau", "theta")}
    torch.testing.assert_close(by_chain(some), expected, rtol=0, atol=0)


def test_transforms_replace_the_kernels_as_in_pyro():
    free, usual = run(RMHMC(models.gamma), transforms={}), run(RMHMC(models.gamma))
    torch.testing.assert_close(by_chain(free)["x"].exp(), by_chain(usual)["x"])


def test_a_hook_sees_every_transition_and_changes_none():
    seen = {}

    def hook(kernel, params, stage, i):
        seen.setdefault(stage, []).append((i, params["x"].exp().item(), kernel.step_size))
        params["x"].zero_()

    mcmc = run(RMHMC(models.gamma), hook_fn=hook)
    assert_same_draws(mcmc, run(RMHMC(models.gamma)))
    for chain in range(2):
        assert [row[0] for row in seen[f"Warmup [{chain}]"]] == list(range(100))
        indices, values, step_sizes = zip(*seen[f"Sample [{chain}]"])
        assert indices == tuple(range(60))
        assert values == pytest.approx(by_chain(mcmc)["x"][chain].tolist())
        assert set(step_sizes) == {mcmc.diagnostics()["step size"][f"chain {chain}"]}


def at(where, index, action):
    """A hook that acts once."""
    actions = [action]

    def hook(kernel, params, stage, i):
        if (stage, i) == (where, index) and actions:
            actions.pop()()

    return hook


def raising(error):
    def action():
        raise error

    return action


@pytest.fixture
def ctrl_c():
    # A program started in the background inherits an ignored SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("source", ["signal", "hook"])
def test_ctrl_c_keeps_the_draws_of_an_endless_run(source, workers, ctrl_c):
    action = ctrl_c if source == "signal" else raising(KeyboardInterrupt())
    counts = {}
    stop = at("ready", 0, action)

    def hook(kernel, params, stage, i):
        counts[stage] = i
        if min(counts.get(f"Sample [{chain}]", 0) for chain in range(3)) >= 30:
            stop(kernel, params, "ready", 0)

    with pytest.warns(SamplingWarning, match="Interrupted"):
        mcmc = run(RMHMC(models.gamma), draws=10**9, chains=3, hook_fn=hook, num_workers=workers)
    kept = by_chain(mcmc)["x"]
    assert kept.shape[1] > 30
    assert kept.equal(by_chain(run(RMHMC(models.gamma), draws=kept.shape[1], chains=3))["x"])
    mcmc.extend(5)
    assert by_chain(mcmc)["x"][:, :-5].equal(kept)


def test_ctrl_c_in_warmup_is_raised():
    with pytest.raises(KeyboardInterrupt):
        run(RMHMC(models.gamma), hook_fn=at("Warmup [0]", 5, raising(KeyboardInterrupt())))


def test_ctrl_c_before_a_chain_has_resumed():
    hook = at("Sample [0]", 60, raising(KeyboardInterrupt()))
    mcmc = run(RMHMC(models.gamma), hook_fn=hook, num_workers=1)
    with pytest.warns(SamplingWarning, match="Interrupted"):
        mcmc.extend(50)
    mcmc.extend(20)
    assert_same_draws(mcmc, run(RMHMC(models.gamma), draws=80))


@pytest.mark.parametrize(
    ("chains", "stage", "shape"), [(3, "Sample [1]", (2, 60)), (1, "Sample", (1, 21))]
)
def test_a_failing_chain_keeps_the_rest_and_a_second_run_starts_afresh(chains, stage, shape):
    hook = at(stage, 20, raising(LookupError("broken")))
    mcmc = ParallelMCMC(RMHMC(models.gamma), 60, 100, None, chains, hook, disable_progbar=True)
    with pytest.raises(LookupError, match=rf"broken\n.*{shape[0]} chain\(s\) of {shape[1]} draws"):
        mcmc.run()
    assert by_chain(mcmc)["x"].shape == shape
    pyro.set_rng_seed(1)
    mcmc.run()
    assert_same_draws(mcmc, run(RMHMC(models.gamma), chains=chains))


def test_a_second_run_on_other_data_leaves_nothing_of_the_first():
    def model(upper):
        pyro.sample("x", dist.Uniform(0.0, upper))

    mcmc = run(RMHMC(model), 1.0)
    mcmc.extend(10)
    pyro.set_rng_seed(1)
    mcmc.run(100.0)
    assert_same_draws(mcmc, run(RMHMC(model), 100.0))
    run(mcmc.kernel, 3.0)
    mcmc.extend(10)
    assert_same_draws(mcmc, run(RMHMC(model), 100.0, draws=70))
    with pytest.raises(TypeError):
        mcmc.run()
    with pytest.raises(RuntimeError, match="no draws"):
        mcmc.get_samples()


@may_warn_of_failures
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_before_and_after_a_run(clone):
    mcmc = ParallelMCMC(RMHMC(schools), 40, 100, num_chains=2, disable_progbar=True)
    before = clone(mcmc)
    for each in (mcmc, before):
        pyro.set_rng_seed(1)
        each.run()
    assert_same_draws(before, mcmc)
    assert_same_draws(run(clone(mcmc.kernel), draws=40), mcmc)
    after = clone(mcmc)
    assert after.to_arviz().sample_stats.equals(mcmc.to_arviz().sample_stats)
    for each in (mcmc, after):
        each.extend(10)
    assert_same_draws(after, mcmc)


@pytest.mark.parametrize("compile", [True, False])
def test_global_state_is_left_alone(compile):
    def state():
        threads = {x.name for x in threading.enumerate() if x.name.startswith("ThreadPool")}
        return global_state(), threadpool_info(), threads, set(vars(centre))

    torch.set_default_dtype(torch.float32)
    pyro.poutine.block(with_parameter)()
    centre = pyro.param("centre")
    hook = at("Sample [0]", 3, raising(LookupError()))
    with threadpool_limits(2, "blas"), torch.no_grad(), pyro.poutine.trace() as outer:
        before = state()
        with pytest.raises(LookupError):
            run(RMHMC(with_parameter, compile=compile), draws=10, warmup=10, hook_fn=hook)
        assert state() == before
    assert not outer.trace.nodes


def test_a_model_without_latents(capsys):
    mcmc = run(RMHMC(lambda: None))
    mcmc.summary()
    assert mcmc.get_samples() == {}
    assert capsys.readouterr().out == "Number of divergences: 0\n"
    with pytest.raises(ValueError, match="no continuous latent"):
        mcmc.to_arviz()


def test_one_progress_bar_that_ends_full(capsys):
    run(RMHMC(models.gamma), disable_progbar=False)
    (line,) = [x for x in capsys.readouterr().err.split("\n") if "%|" in x]
    assert line.split("\r")[-1].startswith("Sample: 100%")
    assert "320/320" in line


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("kernel", NUTS(models.gamma)),
        ("num_samples", 0),
        ("num_samples", 10.0),
        ("warmup_steps", -1),
        ("num_chains", 0),
        ("thinning", 0),
        ("num_workers", 0),
        ("executor", "dask"),
        ("hook_fn", 3),
        ("transforms", [1]),
        ("save_params", "x"),
        ("save_params", ["y"]),
        ("initial_params", torch.zeros(2)),
        ("initial_params", {"x": torch.zeros(3)}),
        ("initial_params", {"y": torch.zeros(2)}),
        ("initial_params", {"x": torch.tensor([0.0, torch.nan])}),
    ],
)
def test_bad_input_is_named(name, value):
    usual = {"kernel": RMHMC(models.gamma), "num_samples": 5, "num_chains": 2}
    with pytest.raises((TypeError, ValueError), match=name):
        ParallelMCMC(**usual | {name: value}).run()


@pytest.mark.parametrize("call", ["get_samples", "summary", "diagnostics", "to_arviz", "extend"])
def test_results_need_a_run(call):
    with pytest.raises(RuntimeError, match="call `run` first"):
        getattr(ParallelMCMC(RMHMC(models.gamma), 5), call)(*[1] * (call == "extend"))
