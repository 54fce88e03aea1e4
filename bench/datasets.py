"""The data of each benchmark model: posteriordb's files if a folder is given, or simulated data of the same shape."""

import json
from pathlib import Path

import numpy as np
from scipy.special import expit

Data = dict[str, np.ndarray]

FILES = {"garch11": "garch", "hmm": "hmm_example", "gp_regr": "gp_pois_regr", "wells": "wells_data"}
FILES |= {"radon": "radon_all", "rats": "rats_data", "capture": "M0_data"}

# Rubin (1981).
EIGHT_SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}
# Gaver and O'Muircheartaigh (1987). Hours are in thousands.
PUMPS = {
    "failures": [5, 1, 5, 14, 3, 19, 1, 1, 4, 22],
    "hours": [94.32, 15.72, 62.88, 125.76, 5.24, 31.44, 1.048, 1.048, 2.096, 10.48],
}


def load(name: str, folder: Path | None) -> Data:
    """The arrays under posteriordb's names, with indices that count from 1."""
    file = folder and folder / "posteriordb" / f"{FILES.get(name, name)}.json"
    real = file and name not in ("normal", "pumps", "volatility")
    raw = json.loads(file.read_text()) if real else simulate(name)
    return {key: np.asarray(value) for key, value in raw.items()}


def wells_design(data: Data) -> np.ndarray:
    return np.column_stack([np.ones(len(data["dist"])), data["dist"] / 100, data["arsenic"], data["educ"] / 4])


def simulate(name: str, times: int = 1) -> dict:
    """Data drawn from the model, with `times` as many rows as the real set has."""
    rng = np.random.default_rng(0)
    match name:
        case "normal":
            return {}
        case "eight_schools":
            return EIGHT_SCHOOLS
        case "pumps":
            return PUMPS
        case "kidiq":
            iq = rng.normal(100, 15, 434 * times)
            return {"mom_iq": iq, "kid_score": np.round(rng.normal(26 + 0.6 * iq, 18))}
        case "diamonds":
            n = 5000 * times
            columns = rng.normal(size=(n, 24)) * np.geomspace(1, 0.01, 24) @ rng.normal(size=(24, 24)) / 3
            return {"X": np.column_stack([np.ones(n), columns]), "Y": rng.normal(8 + columns @ rng.random(24), 0.12)}
        case "low_dim_gauss_mix":
            return {"y": rng.normal(np.where(rng.random(1000 * times) < 0.62, -2.75, 2.75))}
        case "garch11":
            y, variance = [], 0.25
            for noise in rng.normal(size=200 * times):
                y.append(5 + np.sqrt(variance) * noise)
                variance = 1.5 + 0.5 * (y[-1] - 5) ** 2 + 0.3 * variance
            return {"y": y, "sigma1": 0.5}
        case "arK":
            y = [0.0] * 5
            for noise in rng.normal(0, 0.15, 200 * times):
                y.append(np.dot([-0.3, 0, 0.1, 0.4, 0.7], y[-5:]) + noise)
            return {"y": y[5:], "K": 5}
        case "hmm":
            return {"y": rng.normal(np.where(np.cumsum(rng.random(100 * times) < 0.15) % 2, 9, 3))}
        case "gp_regr":
            x = np.linspace(-10, 10, 11 * times)
            return {"x": x, "y": rng.normal(2 + 2 * np.sin(x / 4))}
        case "wells":
            n = 3020 * times
            dist, arsenic, educ = rng.gamma(2, 24, n), 0.5 + rng.exponential(1.15, n), rng.integers(0, 13, n)
            chance = expit(-0.2 - 0.009 * dist + 0.47 * arsenic + 0.04 * educ)
            return {"dist": dist, "arsenic": arsenic, "educ": educ, "switched": rng.binomial(1, chance)}
        case "radon":
            n = 12573 * times
            county = np.concatenate([np.arange(386), rng.choice(386, n - 386, p=rng.dirichlet(np.full(386, 0.5)))])
            floor = rng.choice([0, 1, 9], n, p=[0.66, 0.32, 0.02])
            log_radon = rng.normal(rng.normal(0.8, 0.6, 386)[county] - 0.1 * floor)
            return {"county_idx": county + 1, "floor_measure": floor, "log_radon": log_radon, "J": 386}
        case "rats":
            rat, x = np.tile(np.arange(30), 5), np.repeat([8, 15, 22, 29, 36], 30)
            weight = rng.normal(rng.normal(242, 14, 30)[rat] + rng.normal(6.2, 0.5, 30)[rat] * (x - 22), 6)
            return {"rat": rat + 1, "x": x, "y": np.round(weight), "xbar": 22}
        case "capture":
            return {"y": rng.binomial(1, 0.5, (237 * times, 3)) * (rng.random((237 * times, 1)) < 0.42)}
        case "volatility":
            level, y = 0.0, []
            for shock, noise in rng.normal(size=(3000 * times, 2)):
                level = 0.95 * level + 0.25 * shock
                y.append(np.exp((level - 1) / 2) * noise)
            return {"y": y}
    raise KeyError(name)
