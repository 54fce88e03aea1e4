"""Random densities whose parameters often have a conjugate form or a structure of labels, and often just miss one."""

import numpy as np
from scipy.special import expit

import mcmc_engine as mc
from mcmc_engine import logpdf

ROWS = 12
PARAMS = {
    "z": mc.Integer(0, 2, ROWS),
    "on": mc.Integer(0, 1, ROWS),
    "pick": mc.Integer(0, 1, 3),
    "k": mc.Integer(0, 2),
    "a": mc.Real(),
    "b": mc.Real(3),
    "u": mc.Real(ROWS),
    "s": mc.Positive(),
    "t": mc.Positive(3),
    "p": mc.Interval(0, 1),
    "q": mc.Interval(0, 1, 3),
    "w": mc.Simplex(3),
    "moves": mc.Simplex((3, 3)),
}
_PRIORS = {
    **dict.fromkeys(("a", "b", "u"), "np.sum(logpdf.normal({}, 0, 1))"),
    **dict.fromkeys(("s", "t"), "np.sum(logpdf.gamma({}, 3, rate=3))"),
    **dict.fromkeys(("w", "moves"), "np.sum(logpdf.dirichlet({}, 2))"),
}
# Each word in capitals gives way to one of its forms. The first holds no such word.
_FORMS = {
    "INDEX": ["group", "z", "z", "k", "z[::-1]", "np.roll(z, 1)", "on", "2 - z", "np.where(SWITCH, z, group)"],
    "SWITCH": ["mask", "on", "on", "(1 - on)", "(z == 1)", "(k > 0)", "pick[group]", "(on[::-1] > 0)"],
    "MEAN": [
        *[
            "y",
            "a",
            "u",
            "b[INDEX]",
            "X @ b",
            "X @ (pick * b)",
            "(MEAN + MEAN)",
            "(MEAN - MEAN)",
            "x * MEAN",
            "MEAN / 2",
        ],
        *[
            "SWITCH * MEAN",
            "np.where(SWITCH, MEAN, MEAN)",
            "MEAN * MEAN",
            "SCALE * MEAN",
            "u[::-1]",
            "u.mean()",
            "b[0]",
        ],
        *["np.array([a, 0.0, -a])[INDEX]", "np.concatenate([b, u[3:]])", "(X * b).sum(axis=1)", "np.cumsum(u)"],
    ],
    "SCALE": [
        *[
            "x",
            "s",
            "t[INDEX]",
            "x * SCALE",
            "1 / SCALE",
            "np.sqrt(SCALE)",
            "SCALE**-0.5",
            "SCALE * SCALE",
            "(1 + SCALE)",
        ],
        *["np.where(SWITCH, SCALE, SCALE)", "(on * s + (1 - on) * t[0])", "np.array([s, 1.0, t[1]])[INDEX]"],
    ],
    "CHANCE": [
        *["0.3", "p", "q[INDEX]", "(1 - CHANCE)", "np.where(SWITCH, CHANCE, CHANCE)", "expit(MEAN)", "0.5 * CHANCE"],
        *["w[INDEX]", "CHANCE * CHANCE", "np.array([p, 1 - p, 0.5])[INDEX]"],
    ],
    "TERM": [
        *[
            "logpdf.normal(y, 0, 1)",
            "logpdf.normal(y, MEAN, SCALE)",
            "logpdf.normal(MEAN, MEAN, 2)",
            "-(y - MEAN) ** 2",
        ],
        *["logpdf.poisson(counts, SCALE)", "logpdf.exponential(x, SCALE)", "logpdf.gamma(x, 2, rate=SCALE)"],
        *["logpdf.bernoulli(mask, CHANCE)", "logpdf.binomial(counts, 4, CHANCE)", "logpdf.bernoulli(on, CHANCE)"],
        *[
            "logpdf.bernoulli_logit(SWITCH, MEAN)",
            "logpdf.categorical(INDEX, w)",
            "logpdf.bernoulli(rare, on * CHANCE)",
        ],
        *["logpdf.categorical(z[1:], moves[z[:-1]])", "np.log(moves[INDEX, INDEX])", "logpdf.laplace(y, 0, SCALE)"],
        *["SWITCH * np.log(CHANCE)", "np.where(SWITCH, logpdf.normal(y, MEAN, 1), -1.0)", "(INDEX == INDEX) * 0.5"],
        *[
            "logpdf.normal(y[z == 1], a, s)",
            "logpdf.normal(y[:, None], b, t) * 0.5",
            "logpdf.lognormal(x, MEAN, SCALE)",
        ],
    ],
}


def _expanded(text, rng, depth=0):
    for word, forms in _FORMS.items():
        while word in text:
            form = forms[rng.integers(len(forms))] if depth < 4 else forms[0]
            text = text.replace(word, f"({_expanded(form, rng, depth + 1)})", 1)
    return text


def random_model(seed):
    """And the source of its density."""
    rng = np.random.default_rng(seed)
    terms = [_expanded("np.sum(TERM)", rng) for _ in range(rng.integers(1, 4))]
    names = set(compile(" + ".join(terms), "", "eval").co_names) | {"a"}
    params = {name: support for name, support in PARAMS.items() if name in names}
    terms += [_PRIORS[name].format(name) for name in params if name in _PRIORS]
    source = f"lambda {', '.join(params)}: {' + '.join(terms)}"
    data = {"y": rng.normal(size=ROWS), "x": rng.uniform(0.5, 2, ROWS), "X": rng.normal(size=(ROWS, 3))}
    data |= {"group": np.arange(ROWS) % 3, "mask": rng.random(ROWS) < 0.5, "counts": rng.integers(0, 5, ROWS)}
    data["rare"] = np.arange(ROWS) % 5 == 0
    return mc.Model(eval(source, {"np": np, "logpdf": logpdf, "expit": expit, **data}), params=params), source
