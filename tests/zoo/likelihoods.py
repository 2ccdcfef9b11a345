"""One model for each family of observations, with two real latents as its parameters."""

import pyro
import pyro.distributions as dist
import torch

from .data import BITS, COUNTS, COVARIANCE, FRACTIONS, LABELS, MASK, PAIRS, POSITIVES, REALS, tensor
from .registry import case
from .sites import standard_normal

TALLIES = tensor([[2, 1, 1], [0, 3, 1], [4, 0, 0]])
ONE_HOT = torch.nn.functional.one_hot(LABELS).double()
DIRECTIONS = PAIRS / PAIRS.norm(dim=-1, keepdim=True)
SHARES = TALLIES.softmax(-1)
SCATTERS = torch.stack([COVARIANCE, COVARIANCE @ COVARIANCE])


def two(a, b):
    return torch.stack([a, b], -1)


def three(a, b):
    return torch.stack([a, b, 0.3 - a * b], -1)


def covariance(b):
    return COVARIANCE + b.exp() * torch.eye(2)


def cholesky(b):
    return torch.linalg.cholesky(covariance(b))


def two_normals(a, b):
    return dist.MixtureSameFamily(
        dist.Categorical(logits=two(b, -b)), dist.Normal(two(a - 1, a + 1), 0.7)
    )


FAMILIES = {
    "normal": (REALS, lambda a, b: dist.Normal(a, b.exp())),
    "student_t": (REALS, lambda a, b: dist.StudentT(2 + b.exp(), a, 1.3)),
    "cauchy": (REALS, lambda a, b: dist.Cauchy(a, b.exp())),
    "laplace": (REALS, lambda a, b: dist.Laplace(a, b.exp())),
    "gumbel": (REALS, lambda a, b: dist.Gumbel(a, 1 + b.exp())),
    "logistic": (REALS, lambda a, b: dist.Logistic(a, b.exp())),
    "skew_logistic": (REALS, lambda a, b: dist.SkewLogistic(a, 1.2, b.exp())),
    "soft_laplace": (REALS, lambda a, b: dist.SoftLaplace(a, b.exp())),
    "asymmetric_laplace": (REALS, lambda a, b: dist.AsymmetricLaplace(a, 0.8, b.exp())),
    "stable": (REALS[:2], lambda a, b: dist.Stable(1.3 + 0.5 * b.sigmoid(), 0.2, 1.0, a)),
    "von_mises": (REALS, lambda a, b: dist.VonMises(a, b.exp())),
    "log_normal": (POSITIVES, lambda a, b: dist.LogNormal(a, b.exp())),
    "gamma": (POSITIVES, lambda a, b: dist.Gamma(a.exp(), b.exp())),
    "inverse_gamma": (POSITIVES, lambda a, b: dist.InverseGamma(a.exp(), b.exp())),
    "exponential": (POSITIVES, lambda a, b: dist.Exponential((a + 0.5 * b).exp())),
    "weibull": (POSITIVES, lambda a, b: dist.Weibull(a.exp(), (0.3 * b).exp())),
    "chi2": (POSITIVES, lambda a, b: dist.Chi2(a.exp() + b.exp())),
    "fisher_snedecor": (POSITIVES, lambda a, b: dist.FisherSnedecor(a.exp(), 2 + b.exp())),
    "pareto": (1 + POSITIVES, lambda a, b: dist.Pareto(a.sigmoid(), b.exp())),
    "half_normal": (POSITIVES, lambda a, b: dist.HalfNormal(a.exp() + b.exp())),
    "half_cauchy": (POSITIVES, lambda a, b: dist.HalfCauchy(a.exp() + b.exp())),
    "folded": (POSITIVES, lambda a, b: dist.FoldedDistribution(dist.Normal(a, b.exp()))),
    "beta": (FRACTIONS, lambda a, b: dist.Beta(a.exp(), b.exp())),
    "kumaraswamy": (FRACTIONS, lambda a, b: dist.Kumaraswamy((0.3 * a).exp(), (0.3 * b).exp())),
    "continuous_bernoulli": (FRACTIONS, lambda a, b: dist.ContinuousBernoulli(logits=a + b + 0.5)),
    "relaxed_bernoulli": (FRACTIONS, lambda a, b: dist.RelaxedBernoulli(b.exp(), logits=a)),
    "bernoulli_logits": (BITS, lambda a, b: dist.Bernoulli(logits=a + b * REALS)),
    "bernoulli_probs": (BITS, lambda a, b: dist.Bernoulli((a + b * REALS).sigmoid())),
    "binomial_logits": (COUNTS, lambda a, b: dist.Binomial(7, logits=a + b * REALS)),
    "binomial_probs": (COUNTS, lambda a, b: dist.Binomial(7, (a + b * REALS).sigmoid())),
    "poisson": (COUNTS, lambda a, b: dist.Poisson((a + b * REALS).exp())),
    "sparse_poisson": (COUNTS, lambda a, b: dist.Poisson((a + b * REALS).exp(), is_sparse=True)),
    "negative_binomial": (COUNTS, lambda a, b: dist.NegativeBinomial(b.exp(), logits=a)),
    "gamma_poisson": (COUNTS, lambda a, b: dist.GammaPoisson(a.exp(), b.exp())),
    "beta_binomial": (COUNTS, lambda a, b: dist.BetaBinomial(a.exp(), b.exp(), 7)),
    "geometric": (COUNTS, lambda a, b: dist.Geometric(logits=a + b * REALS)),
    "zero_inflated_poisson": (
        COUNTS,
        lambda a, b: dist.ZeroInflatedPoisson(a.exp(), gate=b.sigmoid()),
    ),
    "zero_inflated_negative_binomial": (
        COUNTS,
        lambda a, b: dist.ZeroInflatedNegativeBinomial(tensor(3), logits=a, gate_logits=b),
    ),
    "log_normal_negative_binomial": (
        COUNTS,
        lambda a, b: dist.LogNormalNegativeBinomial(tensor(3), a, b.sigmoid()),
    ),
    "categorical": (LABELS, lambda a, b: dist.Categorical(logits=three(a, b))),
    "one_hot": (ONE_HOT, lambda a, b: dist.OneHotCategorical(logits=three(a, b))),
    "multinomial": (TALLIES, lambda a, b: dist.Multinomial(4, logits=three(a, b))),
    "dirichlet_multinomial": (
        TALLIES,
        lambda a, b: dist.DirichletMultinomial(three(a, b).exp(), 4),
    ),
    "ordered_logistic": (LABELS, lambda a, b: dist.OrderedLogistic(a * REALS, two(b - 1, b + 1))),
    "dirichlet": (SHARES, lambda a, b: dist.Dirichlet(three(a, b).exp())),
    "logistic_normal": (SHARES, lambda a, b: dist.LogisticNormal(two(a, -a), b.exp())),
    "mvn_covariance": (PAIRS, lambda a, b: dist.MultivariateNormal(two(a, -a), covariance(b))),
    "mvn_precision": (
        PAIRS,
        lambda a, b: dist.MultivariateNormal(two(a, -a), precision_matrix=covariance(b)),
    ),
    "mvn_scale_tril": (
        PAIRS,
        lambda a, b: dist.MultivariateNormal(two(a, -a), scale_tril=cholesky(b)),
    ),
    "low_rank_mvn": (
        PAIRS,
        lambda a, b: dist.LowRankMultivariateNormal(
            torch.zeros(2), two(a, 1 + b)[:, None], two(b, a).exp()
        ),
    ),
    "multivariate_student_t": (
        PAIRS,
        lambda a, b: dist.MultivariateStudentT(3 + a.exp(), two(a, b), cholesky(b)),
    ),
    "wishart": (SCATTERS, lambda a, b: dist.Wishart(3 + a.exp(), covariance(b))),
    "projected_normal": (DIRECTIONS, lambda a, b: dist.ProjectedNormal(two(a, b))),
    "sine_bivariate_von_mises": (
        PAIRS,
        lambda a, b: dist.SineBivariateVonMises(a, b, tensor(2), tensor(3), tensor(0.5)),
    ),
    "sine_skewed": (
        PAIRS,
        lambda a, b: dist.SineSkewed(dist.VonMises(two(a, b), 2.0).to_event(1), tensor([0.3, 0.2])),
    ),
    "von_mises_3d": (SHARES.sqrt(), lambda a, b: dist.VonMises3D(three(a, b) + 2)),
    "diagonal_normal_mixture": (
        PAIRS,
        lambda a, b: dist.MixtureOfDiagNormals(a * COVARIANCE, COVARIANCE, two(b, -b)),
    ),
    "mixture_same_family": (REALS, two_normals),
    "masked_mixture": (
        REALS,
        lambda a, b: dist.MaskedMixture(MASK, dist.Normal(a, 1.0), dist.Cauchy(b, 2.0)),
    ),
    "nan_masked_normal": (
        REALS.masked_fill(~MASK, torch.nan),
        lambda a, b: dist.NanMaskedNormal(a, b.exp()),
    ),
}


def observed(family, data):
    likelihood = family(standard_normal("a"), standard_normal("b"))
    with pyro.plate("data", len(data)):
        pyro.sample("y", likelihood, obs=data)


for name, (data, family) in FAMILIES.items():
    # These two densities branch in Python on their parameters, which are latent here.
    case(family, data, name=f"{name}_likelihood")(observed)
