"""What is expected of other libraries' private names, and that no other module uses any."""

import re
import weakref
from pathlib import Path

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, config_enumerate
from torch.overrides import BaseTorchFunctionMode

import pyro_riemann
from pyro_riemann.private import of_pyro, of_torch

aten = torch.ops.aten
PRIVATE = re.compile(
    r"\b(torch|pyro|numba|llvmlite|scipy)(?!\.ops\.aten)(\.\w+)*\._[A-Za-z]"
    r"|from (torch|pyro|numba|llvmlite|scipy)\S* import .*\b_[A-Za-z]|numba\.core"
    r"|\._(base|version|schema|opname|mask|validate_args)\b"
)


def test_only_one_folder_names_them():
    root = Path(pyro_riemann.__file__).parent
    files = (path for path in root.rglob("*.py") if path.parent.name != "private")
    assert not {path.name: x[0] for path in files if (x := PRIVATE.search(path.read_text()))}


def test_tensors_and_ops():
    whole = torch.ones(3)
    before, view = of_torch.version_of(whole), whole[1:].add_(1)
    assert of_torch.base_of(view) is whole and of_torch.version_of(whole) == before + 1
    assert of_torch.negated_view(whole).is_neg() and of_torch.has_storage(whole)
    assert of_torch.name_of(aten.add_.Tensor) == "add_"
    assert [x.name for x in of_torch.schema_of(aten.add.out).arguments if x.is_out] == ["out"]
    assert of_torch.may_write(aten.native_batch_norm.default)
    assert not of_torch.may_write(aten.add.Tensor)
    assert aten.silu.default in of_torch.core_decompositions()
    assert aten.gelu.default in of_torch.decompositions_of([aten.gelu])
    leaves, structure = of_torch.pytree.tree_flatten({"a": (1, None)})
    assert of_torch.pytree.tree_unflatten(leaves, structure) == {"a": (1, None)}


def test_modes_can_be_set_aside():
    seen = []

    class Spy(of_torch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op)
            return op(*args)

    class Refusing(BaseTorchFunctionMode):
        def __torch_function__(self, *args, **kwargs):
            raise AssertionError

    x = torch.ones(1)
    with Spy() as spy:
        x.exp()
        with of_torch.without_dispatch():
            x.log()
        with of_torch.without_dispatch_modes() as aside:
            x.sin()
    assert seen == [aten.exp.default] and aside == [spy]
    with Refusing() as mode:
        with of_torch.without_function_modes():
            x.exp()
        assert of_torch.function_modes() == [mode] == [of_torch.pop_mode()]
        of_torch.push_mode(mode)
    assert of_torch.script_trace() is None


def test_distributions_and_transforms():
    transform, normal = dist.transforms.ExpTransform(), dist.Normal(0.0, 1.0, validate_args=True)
    inverse = transform.inv
    assert isinstance(inverse, of_torch.InverseTransform)
    assert (
        vars(transform)[of_torch.CACHED_INVERSE] in (inverse, weakref.ref(inverse))
        and transform.inv is inverse
    )
    setattr(normal, of_torch.VALIDATES, False)
    assert normal.log_prob(torch.tensor(torch.nan)).isnan()
    assert of_pyro.mask_of(normal.mask(False)) is False and of_pyro.mask_of(normal) is True
    assert any(x(RuntimeError("singular")) for x in of_pyro.EXCEPTION_HANDLERS.values())


def test_sites():
    def model():
        z = pyro.sample("z", dist.Bernoulli(0.5))
        pyro.deterministic("copy", z)

    nodes = poutine.trace(poutine.enum(config_enumerate(model), -2)).get_trace().nodes
    assert of_pyro.is_deterministic(nodes["copy"]) and not of_pyro.is_deterministic(nodes["z"])
    assert of_pyro.enumerated_axis(nodes["z"]) == -2
    assert of_pyro.enumerated_axes(nodes["copy"]) == {-2: 0}


def test_the_runner():
    seen = []

    def hook(kernel, params, stage, i):
        run = of_pyro.running()
        seen.append((run.mcmc, of_pyro.draws_wanted(), len(run.rows[0]), dict(run.shapes)))

    kernel = NUTS(lambda scale, name: pyro.sample(name, dist.Normal(0.0, scale)))
    mcmc = MCMC(kernel, 3, 0, hook_fn=hook, disable_progbar=True)
    mcmc.run(2.0, name="x")
    assert seen[-1] == (mcmc, 3, 2, {"x": ()}) and of_pyro.running() is None
    samples, diagnostics, *arguments = of_pyro.results_of(mcmc)
    assert samples["x"].shape == (1, 3) and arguments == [(2.0,), {"name": "x"}]
    of_pyro.set_results(mcmc, {"x": torch.ones(1, 4)}, diagnostics)
    assert mcmc.get_samples()["x"].tolist() == [1.0] * 4
