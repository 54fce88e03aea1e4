"""The hard models of posteriordb, written with array operations and parameterised as the collection has them.

Each function takes the posterior's data, with indices that count from 1. There is no support for positive increasing
vectors, so those are cumulative sums of a positive `*_gap`, whose Jacobian is 1, recorded under Stan's name.
"""

import numpy as np
from scipy.special import logit, logsumexp

import mcmc_engine as mc
from mcmc_engine import logpdf


def pick(d, names):
    return {name: d[name] for name in names.split()}


def _normal(x, mu, sigma):
    return np.sum(logpdf.normal(x, mu, sigma))


def _keyword(lambda_):
    return {"lambda": lambda_}


def _grid(start, times, parts):
    """Times that cut each gap between observations into `parts` equal steps."""
    knots = np.append(start, times)
    return np.interp(np.arange(len(times) * parts + 1) / parts, np.arange(len(knots)), knots)


def _rk4(slope, state, grid):
    """The state at each time of the grid but the first."""

    def step(z, when):
        t, h = when
        k1 = slope(t, z)
        k2 = slope(t + h / 2, z + h / 2 * k1)
        k3 = slope(t + h / 2, z + h / 2 * k2)
        k4 = slope(t + h, z + h * k3)
        z = z + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return z, z

    return mc.scan(step, state, (grid[:-1], np.diff(grid)))[1]


def lotka_volterra(d, parts=8):
    def density(theta, z_init, sigma, grid, y_init, y):
        def slope(t, z):
            return np.array([(theta[0] - theta[1] * z[1]) * z[0], (theta[3] * z[0] - theta[2]) * z[1]])

        z = _rk4(slope, z_init, grid)[parts - 1 :: parts]
        prior = _normal(theta[::2], 1, 0.5) + _normal(theta[1::2], 0.05, 0.05)
        prior += np.sum(logpdf.lognormal(sigma, -1, 1) + logpdf.lognormal(z_init, np.log(10), 1))
        return (
            prior
            + np.sum(logpdf.lognormal(y_init, np.log(z_init), sigma))
            + np.sum(logpdf.lognormal(y, np.log(z), sigma))
        )

    params = {"theta": mc.Positive(4), "z_init": mc.Positive(2), "sigma": mc.Positive(2)}
    return mc.Model(density, params=params, data={"grid": _grid(0.0, d["ts"], parts), **pick(d, "y_init y")})


def accel_gp(d):
    def smooth(basis, frequency, sd, length, z):
        root_spectrum = sd * np.sqrt(np.sqrt(2 * np.pi) * length) * np.exp(-0.25 * (length * frequency[:, 0]) ** 2)
        prior = logpdf.student_t(sd, 3, 0, 36) + logpdf.inverse_gamma(length, 1.124909, 0.0177) + _normal(z, 0, 1)
        return basis @ (root_spectrum * z), prior

    def density(
        Intercept,
        sdgp_1,
        lscale_1,
        zgp_1,
        Intercept_sigma,
        sdgp_sigma_1,
        lscale_sigma_1,
        zgp_sigma_1,
        Y,
        Xgp_1,
        slambda_1,
        Xgp_sigma_1,
        slambda_sigma_1,
    ):
        f, prior_f = smooth(Xgp_1, slambda_1, sdgp_1, lscale_1, zgp_1)
        g, prior_g = smooth(Xgp_sigma_1, slambda_sigma_1, sdgp_sigma_1, lscale_sigma_1, zgp_sigma_1)
        prior = (
            prior_f + prior_g + logpdf.student_t(Intercept, 3, -13, 36) + logpdf.student_t(Intercept_sigma, 3, 0, 10)
        )
        return prior + _normal(Y, Intercept + f, np.exp(Intercept_sigma + g))

    params = {
        "Intercept": mc.Real(),
        "sdgp_1": mc.Positive(),
        "lscale_1": mc.Positive(),
        "zgp_1": mc.Real(int(d["NBgp_1"])),
        "Intercept_sigma": mc.Real(),
        "sdgp_sigma_1": mc.Positive(),
        "lscale_sigma_1": mc.Positive(),
        "zgp_sigma_1": mc.Real(int(d["NBgp_sigma_1"])),
    }
    return mc.Model(density, params=params, data=pick(d, "Y Xgp_1 slambda_1 Xgp_sigma_1 slambda_sigma_1"))


def _drive(theta1, theta2, phi, lambda_, alpha, emission):
    """The priors and the forward recursion of the basketball model."""
    theta = np.stack([theta1, theta2])
    log_theta = np.log(theta)

    def step(forward, emitted):
        return logsumexp(forward[:, None] + log_theta, axis=0) + emitted, None

    last, _ = mc.scan(step, emission[0], emission[1:])
    centres = np.array([0.0, 3.0])
    return (
        np.sum(logpdf.dirichlet(theta, alpha))
        + _normal(phi, centres, 1)
        + _normal(lambda_, centres, 1)
        + logsumexp(last)
    )


def hmm_drive_0(d):
    def density(theta1, theta2, phi_gap, lambda_gap, alpha, u, v):
        phi, lambda_ = np.cumsum(phi_gap), np.cumsum(lambda_gap)
        emission = logpdf.exponential(u[:, None], rate=phi) + logpdf.exponential(v[:, None], rate=lambda_)
        return _drive(theta1, theta2, phi, lambda_, alpha, emission)

    params = {"theta1": mc.Simplex(2), "theta2": mc.Simplex(2), "phi_gap": mc.Positive(2), "lambda_gap": mc.Positive(2)}
    return mc.Model(
        density,
        params=params,
        data=pick(d, "alpha u v"),
        derived=lambda phi_gap, lambda_gap: {"phi": np.cumsum(phi_gap), "lambda": np.cumsum(lambda_gap)},
    )


def irt_2pl(d):
    def density(sigma_theta, theta, sigma_a, a, mu_b, sigma_b, b, y):
        prior = np.sum(logpdf.cauchy(np.array([sigma_theta, sigma_a, sigma_b]), 0, 2)) + logpdf.normal(mu_b, 0, 5)
        prior += _normal(theta, 0, sigma_theta) + np.sum(logpdf.lognormal(a, 0, sigma_a)) + _normal(b, mu_b, sigma_b)
        return prior + np.sum(logpdf.bernoulli_logit(y, a[:, None] * (theta - b[:, None])))

    items, people = d["y"].shape
    params = {
        "sigma_theta": mc.Positive(),
        "theta": mc.Real(people),
        "sigma_a": mc.Positive(),
        "a": mc.Positive(items),
        "mu_b": mc.Real(),
        "sigma_b": mc.Positive(),
        "b": mc.Real(items),
    }
    return mc.Model(density, params=params, data=pick(d, "y"))


def election88_full(d):
    def density(
        a, b, c, d, e, beta, sigma_a, sigma_b, sigma_c, sigma_d, sigma_e, X, age, edu, age_edu, state, region_full, y
    ):
        prior = _normal(a, 0, sigma_a) + _normal(b, 0, sigma_b) + _normal(c, 0, sigma_c) + _normal(d, 0, sigma_d)
        prior += _normal(e, 0, sigma_e) + _normal(beta, 0, 100)
        return prior + np.sum(
            logpdf.bernoulli_logit(y, X @ beta + a[age] + b[edu] + c[age_edu] + d[state] + e[region_full])
        )

    groups = {"a": "age", "b": "edu", "c": "age_edu", "d": "state", "e": "region_full"}
    params = {name: mc.Real(int(d[f"n_{group}"])) for name, group in groups.items()}
    params |= {"beta": mc.Real(5)} | {f"sigma_{name}": mc.Interval(0, 100) for name in groups}
    X = np.column_stack([np.ones(len(d["y"])), d["black"], d["female"], d["v_prev_full"], d["female"] * d["black"]])
    return mc.Model(
        density, params=params, data={"X": X, "y": d["y"]} | {group: d[group] - 1 for group in groups.values()}
    )


def seeds_model(d):
    def density(alpha0, alpha1, alpha12, alpha2, tau, b, n, N, x1, x2):
        prior = _normal(np.array([alpha0, alpha1, alpha2, alpha12]), 0, 1000) + logpdf.gamma(tau, 1e-3, rate=1e-3)
        eta = alpha0 + alpha1 * x1 + alpha2 * x2 + alpha12 * x1 * x2 + b
        return prior + _normal(b, 0, tau**-0.5) + np.sum(logpdf.binomial_logit(n, N, eta))

    params = {name: mc.Real() for name in ("alpha0", "alpha1", "alpha12", "alpha2")}
    return mc.Model(
        density, params=params | {"tau": mc.Positive(), "b": mc.Real(int(d["I"]))}, data=pick(d, "n N x1 x2")
    )


def Mh_model(d):
    def density(omega, mean_p, sigma, eps_raw, y, T):
        present = np.log(omega) + logpdf.binomial_logit(y, T, logit(mean_p) + sigma * eps_raw)
        return _normal(eps_raw, 0, 1) + np.sum(present[y > 0]) + np.sum(np.logaddexp(present[y == 0], np.log1p(-omega)))

    params = {
        "omega": mc.Interval(0, 1),
        "mean_p": mc.Interval(0, 1),
        "sigma": mc.Interval(0, 5),
        "eps_raw": mc.Real(int(d["M"])),
    }
    return mc.Model(density, params=params, data=pick(d, "y T"))


def bym2_offset_only(d):
    def density(beta0, sigma, rho, theta, phi, left, right, y, E, scaling_factor):
        effect = np.sqrt(1 - rho) * theta + np.sqrt(rho / scaling_factor) * phi
        prior = (
            logpdf.normal(beta0, 0, 1) + logpdf.normal(sigma, 0, 1) + logpdf.beta(rho, 0.5, 0.5) + _normal(theta, 0, 1)
        )
        prior += -0.5 * np.sum((phi[left] - phi[right]) ** 2) + logpdf.normal(np.sum(phi), 0, 0.001 * len(y))
        return prior + np.sum(logpdf.poisson_log(y, np.log(E) + beta0 + sigma * effect))

    areas = int(d["N"])
    params = {
        "beta0": mc.Real(),
        "sigma": mc.Positive(),
        "rho": mc.Interval(0, 1),
        "theta": mc.Real(areas),
        "phi": mc.Real(areas),
    }
    return mc.Model(
        density, params=params, data={"left": d["node1"] - 1, "right": d["node2"] - 1, **pick(d, "y E scaling_factor")}
    )


def logistic_regression_rhs(d):
    def density(
        beta0, z, tau, lambda_, caux, x, y, scale_icept, scale_global, nu_global, nu_local, slab_scale, slab_df
    ):
        slab = slab_scale**2 * caux
        beta = z * tau * lambda_ * np.sqrt(slab / (slab + (tau * lambda_) ** 2))
        prior = (
            _normal(z, 0, 1) + np.sum(logpdf.student_t(lambda_, nu_local, 0, 1)) + logpdf.normal(beta0, 0, scale_icept)
        )
        prior += logpdf.student_t(tau, nu_global, 0, 2 * scale_global) + logpdf.inverse_gamma(
            caux, slab_df / 2, slab_df / 2
        )
        return prior + np.sum(logpdf.bernoulli_logit(y, beta0 + x @ beta))

    genes = int(d["d"])
    params = {
        "beta0": mc.Real(),
        "z": mc.Real(genes),
        "tau": mc.Positive(),
        "lambda_": mc.Positive(genes),
        "caux": mc.Positive(),
    }
    data = pick(d, "x y scale_icept scale_global nu_global nu_local slab_scale slab_df")
    return mc.Model(density, params=params, data=data, derived=_keyword)


def state_space_stochastic_level_stochastic_seasonal(d):
    def density(mu, seasonal, beta, lambda_, sigma_gap, y, x, w):
        sigma = np.cumsum(sigma_gap)
        prior = _normal(np.convolve(seasonal, np.ones(12), "valid"), 0, sigma[0]) + _normal(np.diff(mu), 0, sigma[1])
        return (
            prior
            + np.sum(logpdf.student_t(sigma, 4, 0, 1))
            + _normal(y, mu + beta * x + lambda_ * w + seasonal, sigma[2])
        )

    n, centre, reach = int(d["n"]), d["y"].mean(), 3 * d["y"].std(ddof=1)
    params = {
        "mu": mc.Interval(centre - reach, centre + reach, n),
        "seasonal": mc.Real(n),
        "beta": mc.Real(),
        "lambda_": mc.Real(),
        "sigma_gap": mc.Positive(3),
    }
    return mc.Model(
        density,
        params=params,
        data=pick(d, "y x w"),
        derived=lambda lambda_, sigma_gap: {"lambda": lambda_, "sigma": np.cumsum(sigma_gap)},
    )


def eight_schools_centered(d):
    def density(theta, mu, tau, y, sigma):
        return logpdf.cauchy(tau, 0, 5) + logpdf.normal(mu, 0, 5) + _normal(theta, mu, tau) + _normal(y, theta, sigma)

    return mc.Model(
        density, params={"theta": mc.Real(int(d["J"])), "mu": mc.Real(), "tau": mc.Positive()}, data=pick(d, "y sigma")
    )


def kronecker_gp(d):
    def density(var1, bw1, L, sigma1, distance, y):
        r1, Q1 = np.linalg.eigh(var1 * np.exp(-bw1 * distance) + 1e-5 * np.eye(len(distance)))
        r2, Q2 = np.linalg.eigh(L @ L.T)
        spectrum = np.outer(r2, r1) + sigma1
        prior = logpdf.lognormal(var1, 0, 1) + logpdf.cauchy(bw1, 0, 2.5) + logpdf.lognormal(sigma1, 0, 1)
        return prior + logpdf.lkj_cholesky(L, 2) - 0.5 * np.sum((Q2.T @ y @ Q1) ** 2 / spectrum + np.log(spectrum))

    params = {
        "var1": mc.Positive(),
        "bw1": mc.Positive(),
        "L": mc.CholeskyCorr(int(d["n2"])),
        "sigma1": mc.Interval(1e-5, np.inf),
    }
    return mc.Model(density, params=params, data={"distance": np.subtract.outer(d["x1"], d["x1"]) ** 2, "y": d["y"]})


def covid19imperial_v2(d):
    seeded, days, countries = int(d["N0"]), int(d["N"].max()), int(d["M"])

    def density(mu, alpha_hier, kappa, y, phi, tau, ifr_noise, X, SI, pop, delay, country, deaths):
        Rt = mu * np.exp(-X @ (alpha_hier - np.log(1.05) / 6))

        def day(state, R):
            history, total = state  # The newest day comes first.
            total = total + history[0]
            new = (1 - total / pop) * R * (SI @ history)
            return (np.concatenate([new[None], history[:-1]]), total), new

        history = (np.arange(days) < seeded)[:, None] * y
        _, later = mc.scan(day, (history, (seeded - 1) * y), Rt[seeded:])
        infections = np.concatenate([history[:seeded], later])
        expected = ifr_noise[country] * np.sum(delay * infections.T[country], axis=1)
        prior = logpdf.exponential(tau, rate=0.03) + np.sum(logpdf.exponential(y, tau)) + logpdf.normal(phi, 0, 5)
        prior += logpdf.normal(kappa, 0, 0.5) + _normal(mu, 3.28, kappa) + _normal(ifr_noise, 1, 0.1)
        return (
            prior
            + np.sum(logpdf.gamma(alpha_hier, 0.1667, 1))
            + np.sum(logpdf.negative_binomial(deaths, expected, phi))
        )

    t = np.arange(days)
    country, when = np.nonzero((t >= d["EpidemicStart"][:, None] - 1) & (t < d["N"][:, None]))
    lag = when[:, None] - 1 - t
    data = {
        "X": d["X"].transpose(1, 0, 2)[:days],
        "SI": d["SI"][:days],
        "pop": d["pop"],
        "country": country,
        "delay": np.where(lag >= 0, d["f"][lag, country[:, None]], 0.0),
        "deaths": d["deaths"][when, country],
    }
    params = {
        "mu": mc.Positive(countries),
        "alpha_hier": mc.Positive(int(d["P"])),
        "kappa": mc.Positive(),
        "y": mc.Positive(countries),
        "phi": mc.Positive(),
        "tau": mc.Positive(),
        "ifr_noise": mc.Positive(countries),
    }
    return mc.Model(density, params=params, data=data)


MODELS = {
    build.__name__: build
    for build in (
        *(eight_schools_centered, seeds_model, accel_gp, hmm_drive_0, lotka_volterra),
        *(irt_2pl, Mh_model, bym2_offset_only),
        *(election88_full, state_space_stochastic_level_stochastic_seasonal, logistic_regression_rhs),
    )
}
