"""The corpus as Stan programs in the same forms as for NumPyro, without their data blocks."""

election88 = """
transformed data {
  matrix[N, 5] X;
  for (i in 1:N) X[i] = [1, black[i], female[i], v_prev_full[i], female[i] * black[i]];
}
parameters {
  vector[5] beta;
  real<lower=0, upper=100> sigma_age;
  vector[n_age] age_raw;
  real<lower=0, upper=100> sigma_edu;
  vector[n_edu] edu_raw;
  real<lower=0, upper=100> sigma_age_edu;
  vector[n_age_edu] age_edu_raw;
  real<lower=0, upper=100> sigma_state;
  vector[n_state] state_raw;
  real<lower=0, upper=100> sigma_region_full;
  vector[n_region_full] region_full_raw;
}
transformed parameters {
  vector[n_age] age_effect = sigma_age * age_raw;
  vector[n_edu] edu_effect = sigma_edu * edu_raw;
  vector[n_age_edu] age_edu_effect = sigma_age_edu * age_edu_raw;
  vector[n_state] state_effect = sigma_state * state_raw;
  vector[n_region_full] region_full_effect = sigma_region_full * region_full_raw;
}
model {
  beta ~ normal(0, 100);
  age_raw ~ std_normal();
  edu_raw ~ std_normal();
  age_edu_raw ~ std_normal();
  state_raw ~ std_normal();
  region_full_raw ~ std_normal();
  vector[N] shift = age_effect[age] + edu_effect[edu] + age_edu_effect[age_edu];
  shift += state_effect[state] + region_full_effect[region_full];
  y ~ bernoulli_logit_glm(X, shift, beta);
}
"""

seeds = """
transformed data {
  matrix[I, 4] X;
  for (i in 1:I) X[i] = [1, x1[i], x2[i], x1[i] * x2[i]];
}
parameters {
  vector[4] alpha;
  real<lower=0> tau;
  vector[I] b_raw;
}
transformed parameters {
  vector[I] b = b_raw / sqrt(tau);
}
model {
  alpha ~ normal(0, 1000);
  tau ~ gamma(1e-3, 1e-3);
  b_raw ~ std_normal();
  n ~ binomial_logit(N, X * alpha + b);
}
"""

surgical = """
parameters {
  real mu;
  real<lower=0> variance;
  vector[N] b_raw;
}
transformed parameters {
  vector[N] b = mu + sqrt(variance) * b_raw;
}
model {
  mu ~ normal(0, 1000);
  variance ~ inv_gamma(1e-3, 1e-3);
  b_raw ~ std_normal();
  r ~ binomial_logit(n, b);
}
"""

glmm_poisson = """
transformed data {
  matrix[n, 3] X;
  for (i in 1:n) X[i] = [year[i], year[i]^2, year[i]^3];
}
parameters {
  real<lower=-20, upper=20> alpha;
  vector<lower=-10, upper=10>[3] beta;
  real<lower=0, upper=5> sigma;
  vector[n] eps_raw;
}
transformed parameters {
  vector[n] eps = sigma * eps_raw;
}
model {
  eps_raw ~ std_normal();
  C ~ poisson_log_glm(X, alpha + eps, beta);
}
"""

lsat = """
transformed data {
  array[T, N] int answers;
  for (r in 1:R) {
    for (j in (r == 1 ? 1 : culm[max(r - 1, 1)] + 1):culm[r]) {
      for (k in 1:T) answers[k, j] = response[r, k];
    }
  }
}
parameters {
  vector[T] alpha;
  real<lower=0> beta;
  vector[N] theta;
}
model {
  alpha ~ normal(0, 100);
  beta ~ normal(0, 100);
  theta ~ std_normal();
  vector[N] ability = beta * theta;
  for (k in 1:T) answers[k] ~ bernoulli_logit(ability - alpha[k]);
}
"""

irt_2pl = """
parameters {
  real<lower=0> sigma_theta;
  real<lower=0> sigma_a;
  real<lower=0> sigma_b;
  real mu_b;
  vector[J] theta_raw;
  vector[I] a_raw;
  vector[I] b;
}
transformed parameters {
  vector[J] theta = sigma_theta * theta_raw;
  vector[I] a = exp(sigma_a * a_raw);
}
model {
  sigma_theta ~ cauchy(0, 2);
  sigma_a ~ cauchy(0, 2);
  sigma_b ~ cauchy(0, 2);
  mu_b ~ normal(0, 5);
  theta_raw ~ std_normal();
  a_raw ~ std_normal();
  b ~ normal(mu_b, sigma_b);
  for (i in 1:I) y[i] ~ bernoulli_logit(a[i] * (theta - b[i]));
}
"""

grsm = """
transformed data {
  array[N] int grade;
  for (i in 1:N) grade[i] = y[i] + 1;
}
parameters {
  vector<lower=0>[I] alpha;
  vector[I - 1] beta;
  vector[2] kappa;
  real mean;
  vector[J] theta_raw;
}
transformed parameters {
  vector[J] theta = mean + theta_raw;
}
model {
  vector[I] betas = append_row(beta, -sum(beta));
  vector[3] kappas = append_row(kappa, -sum(kappa));
  alpha ~ lognormal(1, 1);
  betas ~ normal(0, 3);
  kappas ~ normal(0, 3);
  mean ~ student_t(3, 0, 1);
  theta_raw ~ std_normal();
  matrix[N, 1] eta = to_matrix(alpha[ii] .* theta[jj] - betas[ii]);
  grade ~ categorical_logit_glm(eta, append_row(0, -cumulative_sum(kappas)), [[0, 1, 2, 3]]);
}
"""

bym2 = """
transformed data {
  vector[N] log_E = log(to_vector(E));
}
parameters {
  real beta0;
  real<lower=0> sigma;
  real<lower=0, upper=1> rho;
  vector[N] theta;
  vector[N] phi;
}
model {
  beta0 ~ std_normal();
  sigma ~ std_normal();
  rho ~ beta(0.5, 0.5);
  theta ~ std_normal();
  target += -0.5 * dot_self(phi[node1] - phi[node2]);
  sum(phi) ~ normal(0, 0.001 * N);
  vector[N] mixed = sigma * sqrt(1 - rho) * theta + sigma * sqrt(rho / scaling_factor) * phi;
  y ~ poisson_log(log_E + beta0 + mixed);
}
"""

hierarchical_gp = """
transformed data {
  array[N_years] real times = linspaced_array(N_years, 1, N_years);
  array[N] int region_cell;
  array[N] int state_cell;
  for (i in 1:N) {
    region_cell[i] = year_ind[i] + N_years * (region_ind[i] - 1);
    state_cell[i] = year_ind[i] + N_years * (state_ind[i] - 1);
  }
}
parameters {
  real<lower=0> total;
  simplex[17] shares;
  real mu;
  vector<lower=0>[4] length;
  vector[N_years_obs] year_raw;
  vector[N_regions] region_raw;
  vector[N_states] state_raw;
  matrix[N_years, N_regions] gp_region_raw;
  matrix[N_years, N_states] gp_state_raw;
}
transformed parameters {
  vector[17] scales = sqrt(17 * total * shares);
  vector[N_years_obs] year = scales[1] * year_raw;
  vector[N_regions] region = scales[2] * region_raw;
  vector[N_states] state = segment(scales, 3, 10)[state_region_ind] .* state_raw;
  matrix[N_years, N_regions] gp_region;
  matrix[N_years, N_states] gp_state;
  for (k in 1:2) {
    matrix[N_years, N_years] K = gp_exp_quad_cov(times, scales[12 + k], length[k]);
    K += gp_exp_quad_cov(times, scales[14 + k], length[2 + k]);
    if (k == 1) gp_region = cholesky_decompose(add_diag(K, 1e-6)) * gp_region_raw;
    else gp_state = cholesky_decompose(add_diag(K, 1e-6)) * gp_state_raw;
  }
}
model {
  total ~ gamma(3, 3);
  shares ~ dirichlet(rep_vector(2, 17));
  mu ~ normal(0.5, 0.5);
  length ~ weibull(30, [8, 8, 3, 3]');
  year_raw ~ std_normal();
  region_raw ~ std_normal();
  state_raw ~ std_normal();
  to_vector(gp_region_raw) ~ std_normal();
  to_vector(gp_state_raw) ~ std_normal();
  vector[N] loc = mu + year[year_ind] + region[region_ind] + state[state_ind];
  loc += to_vector(gp_region)[region_cell] + to_vector(gp_state)[state_cell];
  y ~ normal(loc, scales[17]);
}
"""

uk_drivers = """
transformed data {
  matrix[n, 2] X = append_col(x, to_vector(w));
}
parameters {
  vector<lower=0>[3] sigma_gaps;
  vector[2] beta;
  vector[n] level;
  vector[n] season;
}
model {
  vector[3] sigma = cumulative_sum(sigma_gaps);
  vector[n + 1] totals = append_row(0, cumulative_sum(season));
  sigma ~ student_t(4, 0, 1);
  beta ~ normal(0, 10);
  level[1] ~ normal(0, 10);
  season[1:11] ~ normal(0, 10);
  level[2:n] ~ normal(level[1:n - 1], sigma[2]);
  totals[13:n + 1] ~ normal(totals[1:n - 11], sigma[1]);
  y ~ normal_id_glm(X, level + season, beta, sigma[3]);
}
"""

prophet = """
transformed data {
  matrix[T, S] hinges;
  for (i in 1:T) for (j in 1:S) hinges[i, j] = fmax(t[i] - t_change[j], 0);
  matrix[T, 1 + S + K] design = append_col(t, append_col(hinges, X));
}
parameters {
  real k;
  real m;
  vector[S] delta;
  real<lower=0> sigma;
  vector[K] beta;
}
model {
  k ~ normal(0, 5);
  m ~ normal(0, 5);
  delta ~ double_exponential(0, tau);
  sigma ~ normal(0, 0.5);
  beta ~ normal(0, to_vector(sigmas));
  y ~ normal_id_glm(design, m, append_row(k, append_row(delta, beta)), sigma);
}
"""

losscurve = """
transformed data {
  vector[n_time] log_t = log(to_vector(t_value));
  vector[n_data] shares = to_vector(loss) ./ to_vector(premium)[cohort_id];
}
parameters {
  real<lower=0> omega;
  real<lower=0> theta;
  real<lower=0> spread;
  real mu;
  real<lower=0> noise;
  vector<lower=0>[n_cohort] ratio;
}
model {
  omega ~ lognormal(0, 0.5);
  theta ~ lognormal(0, 0.5);
  spread ~ lognormal(0, 0.5);
  mu ~ normal(0, 0.5);
  noise ~ lognormal(0, 0.7);
  ratio ~ lognormal(mu, spread);
  vector[n_time] growth = -expm1(-exp(omega * (log_t - log(theta))));
  shares ~ normal(ratio[cohort_id] .* growth[t_idx], noise);
}
"""

dogs_hierarchical = """
transformed data {
  int M = n_dogs * (n_trials - 1);
  vector[M] shocks;
  vector[M] escapes;
  array[M] int shocked;
  for (i in 1:n_dogs) for (j in 2:n_trials) {
    int m = (i - 1) * (n_trials - 1) + j - 1;
    shocks[m] = sum(y[i, 1:j - 1]);
    escapes[m] = j - 1 - shocks[m];
    shocked[m] = y[i, j];
  }
}
parameters {
  real<lower=0, upper=1> a;
  real<lower=0, upper=1> b;
}
model {
  shocked ~ bernoulli(exp(shocks * log(a) + escapes * log(b)));
}
"""

dugongs = """
parameters {
  real alpha;
  real beta;
  real<lower=0.5, upper=1> decay;
  real<lower=0> tau;
}
model {
  alpha ~ normal(0, 1000);
  beta ~ normal(0, 1000);
  tau ~ gamma(1e-4, 1e-4);
  Y ~ normal(alpha - beta * exp(x * log(decay)), inv_sqrt(tau));
}
"""

bones = """
transformed data {
  int M = nChild * nInd;
  array[M] int child;
  vector[M] slope;
  vector[M] low;
  vector[M] high;
  for (i in 1:nChild) for (j in 1:nInd) {
    int m = (i - 1) * nInd + j;
    int g = grade[i, j];
    child[m] = i;
    slope[m] = delta[j];
    low[m] = g <= 1 ? -1e3 : gamma[j, max(g - 1, 1)];
    high[m] = g < 1 || g == ncat[j] ? 1e3 : gamma[j, min(max(g, 1), 4)];
  }
}
parameters {
  vector[nChild] theta;
}
model {
  theta ~ normal(0, 36);
  vector[M] age = theta[child];
  target += log_inv_logit(slope .* (age - low));
  target += log_inv_logit(slope .* (high - age));
}
"""

hmm_drive_0 = """
parameters {
  array[2] simplex[2] rows_raw;
  vector<lower=0>[2] phi_gaps;
  vector<lower=0>[2] lambda_gaps;
}
transformed parameters {
  vector[4] theta = append_row(rows_raw[1], rows_raw[2]);
}
model {
  vector[2] phi = cumulative_sum(phi_gaps);
  vector[2] lambda = cumulative_sum(lambda_gaps);
  for (k in 1:2) rows_raw[k] ~ dirichlet(to_vector(alpha[k]));
  phi ~ normal([0, 3]', 1);
  lambda ~ normal([0, 3]', 1);
  matrix[2, N] emit = rep_matrix(log(phi .* lambda), N) - phi * u' - lambda * v';
  vector[4] move = log(theta);
  real first = emit[1, 1];
  real second = emit[2, 1];
  for (t in 2:N) {
    real stay = log_sum_exp(first + move[1], second + move[3]) + emit[1, t];
    second = log_sum_exp(first + move[2], second + move[4]) + emit[2, t];
    first = stay;
  }
  target += log_sum_exp(first, second);
}
"""

soil = """
parameters {
  real<lower=0> k1;
  real<lower=0> k2;
  real<lower=0> a21;
  real<lower=0> a12;
  real<lower=0, upper=1> gamma;
  real<lower=0> sigma;
}
model {
  [k1, k2, a21, a12] ~ std_normal();
  gamma ~ beta(10, 1);
  sigma ~ cauchy(0, 1);
  real mid = -(k1 + k2) / 2;
  real gap = sqrt(square(k1 - k2) / 4 + a12 * a21 * k1 * k2);
  real rate = gamma * k1 * (a21 - 1) + (1 - gamma) * k2 * (a12 - 1);
  real weight = 0.5 + (rate - mid) / (2 * gap);
  vector[N_t] left = weight * exp((mid + gap) * ts) + (1 - weight) * exp((mid - gap) * ts);
  eCO2mean ~ normal(totalC_t0 * (1 - left), sigma);
}
"""

sblrc = """
parameters {
  vector[D] beta;
  real<lower=0> sigma;
}
model {
  beta ~ normal(0, 10);
  sigma ~ normal(0, 10);
  y ~ normal_id_glm(X, 0, beta, sigma);
}
"""

radon_slopes = """
transformed data {
  vector[N] floors = to_vector(floor_measure);
}
parameters {
  real<lower=0> sigma_y;
  real<lower=0> sigma_a;
  real<lower=0> sigma_b;
  real mu_a;
  real mu_b;
  vector[J] a_raw;
  vector[J] b_raw;
}
transformed parameters {
  vector[J] a = mu_a + sigma_a * a_raw;
  vector[J] b = mu_b + sigma_b * b_raw;
}
model {
  [sigma_y, sigma_a, sigma_b] ~ std_normal();
  [mu_a, mu_b] ~ normal(0, 10);
  a_raw ~ std_normal();
  b_raw ~ std_normal();
  log_radon ~ normal(a[county_idx] + b[county_idx] .* floors, sigma_y);
}
"""
