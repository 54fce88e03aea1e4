"""Hard models of posteriordb as a user of Stan would first type them: loops, element assignment, `if` and `solve_ivp`.

Each takes the same data as its namesake in `hard_models`, and has the same posterior.
"""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import logit, logsumexp

import mcmc_engine as mc
from bench.hard_models import pick
from mcmc_engine import logpdf


def lotka_volterra(d, rtol=1e-5, atol=1e-3):
    def rates(t, z, theta):
        return [(theta[0] - theta[1] * z[1]) * z[0], (-theta[2] + theta[3] * z[0]) * z[1]]

    def density(theta, z_init, sigma, ts, y_init, y):
        solution = solve_ivp(rates, (0, ts[-1]), z_init, t_eval=ts, args=(theta,), rtol=rtol, atol=atol)
        if not solution.success:
            return -np.inf
        z = solution.y.T
        lp = np.sum(logpdf.normal(theta[[0, 2]], 1, 0.5)) + np.sum(logpdf.normal(theta[[1, 3]], 0.05, 0.05))
        lp += np.sum(logpdf.lognormal(sigma, -1, 1))
        lp += np.sum(logpdf.lognormal(z_init, np.log(10), 1))
        for k in range(2):
            lp += logpdf.lognormal(y_init[k], np.log(z_init[k]), sigma[k])
            lp += np.sum(logpdf.lognormal(y[:, k], np.log(z[:, k]), sigma[k]))
        return lp

    params = {"theta": mc.Positive(4), "z_init": mc.Positive(2), "sigma": mc.Positive(2)}
    return mc.Model(density, params=params, data=pick(d, "ts y_init y"))


def accel_gp(d):
    def spectrum(x, sd, length):
        rows, dimensions = x.shape
        out = np.zeros(rows)
        height = sd**2 * (np.sqrt(2 * np.pi) * length) ** dimensions
        for m in range(rows):
            out[m] = height * np.exp(-0.5 * length**2 * np.dot(x[m], x[m]))
        return out

    def smooth(X, sd, length, z, frequencies):
        return X @ (np.sqrt(spectrum(frequencies, sd, length)) * z)

    def density(
        Intercept,
        sdgp_1,
        lscale_1,
        zgp_1,
        Intercept_sigma,
        sdgp_sigma_1,
        lscale_sigma_1,
        zgp_sigma_1,
        N,
        Y,
        Xgp_1,
        slambda_1,
        Xgp_sigma_1,
        slambda_sigma_1,
        prior_only,
    ):
        mu = Intercept + smooth(Xgp_1, sdgp_1, lscale_1, zgp_1, slambda_1)
        sigma = Intercept_sigma + smooth(Xgp_sigma_1, sdgp_sigma_1, lscale_sigma_1, zgp_sigma_1, slambda_sigma_1)
        for n in range(N):
            sigma[n] = np.exp(sigma[n])
        lp = logpdf.student_t(Intercept, 3, -13, 36) + logpdf.student_t(sdgp_1, 3, 0, 36)
        lp += np.sum(logpdf.normal(zgp_1, 0, 1)) + logpdf.inverse_gamma(lscale_1, 1.124909, 0.0177)
        lp += logpdf.student_t(Intercept_sigma, 3, 0, 10) + logpdf.student_t(sdgp_sigma_1, 3, 0, 36)
        lp += np.sum(logpdf.normal(zgp_sigma_1, 0, 1)) + logpdf.inverse_gamma(lscale_sigma_1, 1.124909, 0.0177)
        if not prior_only:
            lp += np.sum(logpdf.normal(Y, mu, sigma))
        return lp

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
    return mc.Model(density, params=params, data=pick(d, "N Y Xgp_1 slambda_1 Xgp_sigma_1 slambda_sigma_1 prior_only"))


_DRIVE = {"theta1": mc.Simplex(2), "theta2": mc.Simplex(2), "phi": mc.Ordered(2), "lambda_": mc.Ordered(2)}


def hmm_drive_0(d):
    def density(theta1, theta2, phi, lambda_, K, N, u, v, alpha):
        if phi[0] <= 0 or lambda_[0] <= 0:
            return -np.inf
        theta = np.zeros((K, K))
        theta[0] = theta1
        theta[1] = theta2
        lp = 0.0
        for k in range(K):
            lp += logpdf.dirichlet(theta[k], alpha[k])
        lp += logpdf.normal(phi[0], 0, 1) + logpdf.normal(phi[1], 3, 1)
        lp += logpdf.normal(lambda_[0], 0, 1) + logpdf.normal(lambda_[1], 3, 1)
        terms = np.zeros(K)
        forward = np.zeros((N, K))
        for k in range(K):
            forward[0, k] = logpdf.exponential(u[0], rate=phi[k]) + logpdf.exponential(v[0], rate=lambda_[k])
        for t in range(1, N):
            for k in range(K):
                for j in range(K):
                    terms[j] = (
                        forward[t - 1, j]
                        + np.log(theta[j, k])
                        + logpdf.exponential(u[t], rate=phi[k])
                        + logpdf.exponential(v[t], rate=lambda_[k])
                    )
                forward[t, k] = logsumexp(terms)
        return lp + logsumexp(forward[N - 1])

    return mc.Model(density, params=_DRIVE, data=pick(d, "K N u v alpha"))


def irt_2pl(d):
    def density(sigma_theta, theta, sigma_a, a, mu_b, sigma_b, b, I, y):  # noqa: E741 (the name in the data)
        lp = logpdf.cauchy(sigma_theta, 0, 2) + np.sum(logpdf.normal(theta, 0, sigma_theta))
        lp += logpdf.cauchy(sigma_a, 0, 2) + np.sum(logpdf.lognormal(a, 0, sigma_a))
        lp += logpdf.normal(mu_b, 0, 5) + logpdf.cauchy(sigma_b, 0, 2) + np.sum(logpdf.normal(b, mu_b, sigma_b))
        for i in range(I):
            lp += np.sum(logpdf.bernoulli_logit(y[i], a[i] * (theta - b[i])))
        return lp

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
    return mc.Model(density, params=params, data=pick(d, "I y"))


def election88_full(d):
    def density(
        a,
        b,
        c,
        d,
        e,
        beta,
        sigma_a,
        sigma_b,
        sigma_c,
        sigma_d,
        sigma_e,
        N,
        age,
        edu,
        age_edu,
        state,
        region_full,
        black,
        female,
        v_prev_full,
        y,
    ):
        eta = np.zeros(N)
        for i in range(N):
            eta[i] = (
                beta[0]
                + beta[1] * black[i]
                + beta[2] * female[i]
                + beta[4] * female[i] * black[i]
                + beta[3] * v_prev_full[i]
                + a[age[i] - 1]
                + b[edu[i] - 1]
                + c[age_edu[i] - 1]
                + d[state[i] - 1]
                + e[region_full[i] - 1]
            )
        lp = (
            np.sum(logpdf.normal(a, 0, sigma_a))
            + np.sum(logpdf.normal(b, 0, sigma_b))
            + np.sum(logpdf.normal(c, 0, sigma_c))
        )
        lp += (
            np.sum(logpdf.normal(d, 0, sigma_d))
            + np.sum(logpdf.normal(e, 0, sigma_e))
            + np.sum(logpdf.normal(beta, 0, 100))
        )
        return lp + np.sum(logpdf.bernoulli_logit(y, eta))

    groups = {"a": "age", "b": "edu", "c": "age_edu", "d": "state", "e": "region_full"}
    params = {name: mc.Real(int(d[f"n_{group}"])) for name, group in groups.items()}
    params |= {"beta": mc.Real(5)} | {f"sigma_{name}": mc.Interval(0, 100) for name in groups}
    return mc.Model(
        density, params=params, data=pick(d, "N age edu age_edu state region_full black female v_prev_full y")
    )


def Mh_model(d):
    def density(omega, mean_p, sigma, eps_raw, M, T, y):
        eps = logit(mean_p) + sigma * eps_raw
        lp = np.sum(logpdf.normal(eps_raw, 0, 1))
        for i in range(M):
            if y[i] > 0:
                lp += logpdf.bernoulli(1, omega) + logpdf.binomial_logit(y[i], T, eps[i])
            else:
                lp += np.logaddexp(
                    logpdf.bernoulli(1, omega) + logpdf.binomial_logit(0, T, eps[i]), logpdf.bernoulli(0, omega)
                )
        return lp

    params = {
        "omega": mc.Interval(0, 1),
        "mean_p": mc.Interval(0, 1),
        "sigma": mc.Interval(0, 5),
        "eps_raw": mc.Real(int(d["M"])),
    }
    return mc.Model(density, params=params, data=pick(d, "M T y"))


def state_space_stochastic_level_stochastic_seasonal(d):
    def density(mu, seasonal, beta, lambda_, sigma, n, y, x, w):
        if sigma[0] <= 0:
            return -np.inf
        lp = 0.0
        for t in range(11, n):
            lp += logpdf.normal(seasonal[t], -np.sum(seasonal[t - 11 : t]), sigma[0])
        for t in range(1, n):
            lp += logpdf.normal(mu[t], mu[t - 1], sigma[1])
        lp += np.sum(logpdf.normal(y, mu + beta * x + lambda_ * w + seasonal, sigma[2]))
        return lp + np.sum(logpdf.student_t(sigma, 4, 0, 1))

    n, centre, reach = int(d["n"]), d["y"].mean(), 3 * d["y"].std(ddof=1)
    params = {
        "mu": mc.Interval(centre - reach, centre + reach, n),
        "seasonal": mc.Real(n),
        "beta": mc.Real(),
        "lambda_": mc.Real(),
        "sigma": mc.Ordered(3),
    }
    return mc.Model(density, params=params, data=pick(d, "n y x w"))


def kronecker_gp(d):
    xd = np.zeros((d["n1"], d["n1"]))
    for i in range(d["n1"]):
        for j in range(d["n1"]):
            xd[i, j] = -((d["x1"][i] - d["x1"][j]) ** 2)

    def product(A, B, V):
        return (A @ (B @ V).T).T

    def density(var1, bw1, L, sigma1, n1, n2, xd, y):
        covariance = var1 * np.exp(xd * bw1)
        for i in range(n1):
            covariance[i, i] += 1e-5
        R1, Q1 = np.linalg.eigh(covariance)
        R2, Q2 = np.linalg.eigh(L @ L.T)
        spectrum = np.zeros((n2, n1))
        for i in range(n2):
            for j in range(n1):
                spectrum[i, j] = R2[i] * R1[j] + sigma1
        lp = (
            logpdf.lognormal(var1, 0, 1)
            + logpdf.cauchy(bw1, 0, 2.5)
            + logpdf.lognormal(sigma1, 0, 1)
            + logpdf.lkj_cholesky(L, 2)
        )
        return (
            lp - 0.5 * np.sum(y * product(Q1, Q2, product(Q1.T, Q2.T, y) / spectrum)) - 0.5 * np.sum(np.log(spectrum))
        )

    params = {
        "var1": mc.Positive(),
        "bw1": mc.Positive(),
        "L": mc.CholeskyCorr(int(d["n2"])),
        "sigma1": mc.Interval(1e-5, np.inf),
    }
    return mc.Model(density, params=params, data={"xd": xd, **pick(d, "n1 n2 y")})


def covid19imperial_v2(d):
    def density(
        mu, alpha_hier, kappa, y, phi, tau, ifr_noise, M, P, N0, N, N2, deaths, f_rev, X, EpidemicStart, pop, SI_rev
    ):
        alpha = np.zeros(P)
        for i in range(P):
            alpha[i] = alpha_hier[i] - np.log(1.05) / 6
        infections = np.zeros((N2, M))
        expected = np.zeros((N2, M))
        total = np.zeros((N2, M))
        for m in range(M):
            infections[:N0, m] = y[m]
            total[1:N0, m] = np.cumsum(infections[1:N0, m])
            Rt = mu[m] * np.exp(-X[m] @ alpha)
            for i in range(N0, N2):
                total[i, m] = total[i - 1, m] + infections[i - 1, m]
                infections[i, m] = (pop[m] - total[i, m]) / pop[m] * Rt[i] * np.dot(infections[:i, m], SI_rev[N2 - i :])
            expected[0, m] = 1e-15 * infections[0, m]
            for i in range(1, N2):
                expected[i, m] = ifr_noise[m] * np.dot(infections[:i, m], f_rev[m, N2 - i :])
        lp = logpdf.exponential(tau, rate=0.03)
        for m in range(M):
            lp += logpdf.exponential(y[m], rate=1 / tau)
        lp += logpdf.normal(phi, 0, 5) + logpdf.normal(kappa, 0, 0.5) + np.sum(logpdf.normal(mu, 3.28, kappa))
        lp += np.sum(logpdf.gamma(alpha_hier, 0.1667, rate=1)) + np.sum(logpdf.normal(ifr_noise, 1, 0.1))
        for m in range(M):
            first = EpidemicStart[m] - 1
            lp += np.sum(logpdf.negative_binomial(deaths[first : N[m], m], expected[first : N[m], m], phi))
        return lp

    countries = int(d["M"])
    params = {
        "mu": mc.Positive(countries),
        "alpha_hier": mc.Positive(int(d["P"])),
        "kappa": mc.Positive(),
        "y": mc.Positive(countries),
        "phi": mc.Positive(),
        "tau": mc.Positive(),
        "ifr_noise": mc.Positive(countries),
    }
    data = {"f_rev": d["f"][::-1].T, "SI_rev": d["SI"][::-1], **pick(d, "M P N0 N N2 deaths X EpidemicStart pop")}
    return mc.Model(density, params=params, data=data)


MODELS = {
    function.__name__: function
    for function in (
        lotka_volterra,
        accel_gp,
        hmm_drive_0,
        irt_2pl,
        election88_full,
        Mh_model,
        state_space_stochastic_level_stochastic_seasonal,
        kronecker_gp,
        covid19imperial_v2,
    )
}
