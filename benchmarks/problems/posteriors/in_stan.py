"""The real posteriors as Stan programs in their best forms, without their data blocks."""

eight_schools_centred = """
parameters {
  real mu;
  real<lower=0> tau;
  vector[J] z;
}
transformed parameters {
  vector[J] theta = mu + tau * z;
}
model {
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 5);
  z ~ std_normal();
  y ~ normal(theta, sigma);
}
"""

radon_minnesota = """
transformed data {
  array[size(county)] int place;
  for (i in 1:size(county)) place[i] = county[i] + 1;
  matrix[size(county), 3] X = append_col(log_uranium, append_col(floor_, floor_by_county));
}
parameters {
  real county_effect_mean;
  real<lower=0> county_effect_scale;
  real<lower=0> log_radon_scale;
  vector[num_counties] z;
  vector[3] weight;
}
transformed parameters {
  vector[num_counties] county_effect = county_effect_mean + county_effect_scale * z;
}
model {
  county_effect_mean ~ std_normal();
  z ~ std_normal();
  weight ~ std_normal();
  county_effect_scale ~ std_normal();
  log_radon_scale ~ std_normal();
  log_radon ~ normal_id_glm(X, county_effect[place], weight, log_radon_scale);
}
"""

funnel_101 = """
parameters {
  real v;
  vector[num_children] z;
}
model {
  v ~ normal(0, 3);
  z ~ std_normal();
}
"""

german_credit_logistic = """
transformed data {
  array[rows(y)] int outcome;
  for (i in 1:rows(y)) outcome[i] = y[i] > 0.5;
}
parameters {
  vector[cols(X)] weights;
}
model {
  weights ~ std_normal();
  outcome ~ bernoulli_logit_glm(X, 0, weights);
}
"""

german_credit_sparse_centred = """
transformed data {
  array[rows(y)] int outcome;
  for (i in 1:rows(y)) outcome[i] = y[i] > 0.5;
}
parameters {
  real<lower=0> global_scale;
  vector<lower=0>[cols(X)] local_scales;
  vector[cols(X)] z;
}
model {
  global_scale ~ gamma(0.5, 0.5);
  local_scales ~ gamma(0.5, 0.5);
  z ~ std_normal();
  outcome ~ bernoulli_logit_glm(X, 0, global_scale * local_scales .* z);
}
generated quantities {
  vector[cols(X)] weights = global_scale * local_scales .* z;
}
"""

stochastic_volatility = """
transformed data {
  int n = rows(returns);
}
parameters {
  real<lower=-1, upper=1> persistence;
  real mean_log_volatility;
  real<lower=0> shock_scale;
  vector[n] log_volatility;
}
model {
  vector[n] h = log_volatility - mean_log_volatility;
  target += beta_lpdf((persistence + 1) / 2 | 20, 1.5);
  mean_log_volatility ~ cauchy(0, 5);
  shock_scale ~ cauchy(0, 2);
  target += normal_lpdf(h[1] | 0, shock_scale / sqrt(1 - square(persistence)));
  target += normal_lpdf(h[2:n] | persistence * h[1:n - 1], shock_scale);
  returns ~ normal(0, exp(log_volatility / 2));
}
"""

kilpisjarvi = """
parameters {
  real alpha;
  real beta;
  real<lower=0> sigma;
}
model {
  alpha ~ normal(alpha_loc, alpha_scale);
  beta ~ normal(beta_loc, beta_scale);
  y ~ normal(alpha + beta * x, sigma);
}
"""

diamonds = """
parameters {
  vector[cols(X)] b;
  real intercept;
  real<lower=0> sigma;
}
model {
  b ~ std_normal();
  intercept ~ student_t(3, 8, 10);
  sigma ~ student_t(3, 0, 10);
  y ~ normal_id_glm(X, intercept, b, sigma);
}
"""

gp_regr = """
parameters {
  real<lower=0> rho;
  real<lower=0> alpha;
  real<lower=0> sigma;
}
model {
  rho ~ gamma(25, 4);
  alpha ~ normal(0, 2);
  sigma ~ std_normal();
  y ~ multi_normal_cholesky(0 * y, cholesky_decompose(add_diag(gp_exp_quad_cov(to_array_1d(x),
      alpha, rho), sigma)));
}
"""

ark = """
transformed data {
  int n = rows(y) - K;
  matrix[n, K] lagged;
  for (k in 1:K) lagged[:, k] = segment(y, K + 1 - k, n);
}
parameters {
  real alpha;
  vector[K] beta;
  real<lower=0> sigma;
}
model {
  alpha ~ normal(0, 10);
  beta ~ normal(0, 10);
  sigma ~ cauchy(0, 2.5);
  tail(y, n) ~ normal_id_glm(lagged, alpha, beta, sigma);
}
"""

garch11 = """
parameters {
  real mu;
  real<lower=0> alpha0;
  simplex[3] coefs;
}
model {
  vector[rows(y)] variances;
  variances[1] = square(sigma1);
  for (t in 2:rows(y)) variances[t] = alpha0 + coefs[1] * square(y[t - 1] - mu) + coefs[2] *
      variances[t - 1];
  y ~ normal(mu, sqrt(variances));
}
"""

gauss_mix = """
parameters {
  ordered[2] mu;
  vector<lower=0>[2] sigma;
  real<lower=0, upper=1> theta;
}
model {
  mu ~ normal(0, 2);
  sigma ~ normal(0, 2);
  theta ~ beta(5, 5);
  for (i in 1:rows(y)) target += log_mix(theta, normal_lpdf(y[i] | mu[1], sigma[1]),
      normal_lpdf(y[i] | mu[2], sigma[2]));
}
"""
