"""A chain's state is plain data, and adapters are pure."""

import copy
import pickle

import numpy as np
import pytest

from examples import eight_schools
from pyro_riemann import MMALA, RMHMC, MetropolisHastings
from pyro_riemann.adaptation.warmup import Warmup
from pyro_riemann.chain import Chain

KERNELS = {
    "auto": lambda: RMHMC(eight_schools.model),
    "fisher": lambda: RMHMC(eight_schools.model, metric="fisher"),
    "langevin": lambda: MMALA(eight_schools.model),
    "walk": lambda: MetropolisHastings(eight_schools.model),
}


def chain_of(kernel, start, warmup=None):
    return Chain(kernel.compiled_model, warmup or kernel.warmup, start, 1, 200)


def draws_of(chain, count):
    batches = []
    chain.advance(count, lambda draws, records: batches.append(draws))
    return np.concatenate(batches)


@pytest.mark.parametrize("name", KERNELS)
def test_a_chain_resumes_from_any_transition(name):
    kernel, start = KERNELS[name](), np.full(10, 0.3)
    kernel.setup(0)
    chain, parts = chain_of(kernel, start), []
    for count in (1, 9, 14, 77, 98, 1, 20):
        parts.append(draws_of(chain, count))
        chain = chain_of(kernel, pickle.loads(pickle.dumps(chain.state)))
    unbroken = draws_of(chain_of(kernel, start), 220)
    assert len(np.unique(unbroken[:, 0])) > 20
    np.testing.assert_array_equal(np.concatenate(parts), unbroken)


@pytest.mark.parametrize("name", KERNELS)
def test_an_adapter_changes_no_argument_and_repeats_its_answer(name):
    answers = []

    def twice(adapter):
        def checked(*given):
            *data, bench = given
            before, generator = pickle.dumps(data), copy.deepcopy(bench.rng.bit_generator.state)
            first = adapter(*given)
            bench.rng.bit_generator.state = generator
            answers.append(adapter(*given))
            np.testing.assert_equal(first and first[1], answers[-1] and answers[-1][1])
            assert pickle.dumps(data) == before
            return first

        return checked

    kernel = KERNELS[name]()
    kernel.setup(0)
    warmup = Warmup(*kernel.warmup[:-1], tuple(map(twice, kernel.warmup.adapters)))
    draws_of(chain_of(kernel, np.full(10, 0.3), warmup), 200)
    assert sum(answer is not None for answer in answers) >= 4
