"""Decides whether a fast form of a function gave what Python gives, but for rounding."""

import traceback
from collections.abc import Callable, Collection, Sequence

import numpy as np

from mcmc_engine.compiler.functions.probing import NotReal, is_math_domain_error
from mcmc_engine.compiler.functions.request import Arguments
from mcmc_kernels.fallback import cause_of
from mcmc_kernels.solvers.failure import Cause

Outcome = Sequence[np.ndarray] | Exception  # What a call gave, or what it raised.

_LOG_DENSITY_TOLERANCE = 1e-4  # No chain is long enough to show a smaller error.
# Relative moves, which change how each step rounds. The long ones reach past a large offset that hides the short.
_LAST_BITS, _SHORT_MOVE, _LONG_MOVES = 2.0**-51, 2.0**-46, (2.0**-38, 2.0**-28)
_MOST_FROM_LONG_MOVES = 1e-3  # Of noise, since they may also span real curvature.
_NOISE_MARGIN = 16
_MEANINGLESS = 0.01  # Scatter in a log-density.


def outcome_of(call: Callable[..., Sequence[np.ndarray]], *arguments: object) -> Outcome:
    try:
        with np.errstate(all="ignore"):
            return call(*arguments)
    except Exception as error:
        return error


def _is_domain_error(error: Exception) -> bool:
    """Whether Python raises this where compiled code gives NaN or an infinity, as for `math.log(-1)`."""
    if isinstance(error, OverflowError | ZeroDivisionError | np.linalg.LinAlgError | NotReal):
        return True
    if not isinstance(error, ValueError):
        return False
    modules = [frame.f_globals.get("__name__") or "" for frame, _ in traceback.walk_tb(error.__traceback__)]
    return is_math_domain_error(error) or any(name.startswith("scipy.") for name in modules)


class Judge:
    """Decides whether a result is the one that Python gives, but for rounding.

    Parameters
    ----------
    in_python
        Gives the parts of the function's result, from its arguments.
    varying
        The arguments that are not data. Moving them in their last bits shows how much rounding the result carries.
    log_density
        If true, NaN and -inf are the same, and a difference counts by its own size and not by the value's.
    """

    def __init__(
        self, in_python: Callable[[Arguments], Sequence[np.ndarray]], varying: Collection[str], log_density: bool
    ) -> None:
        self._in_python, self._varying, self._log_density = in_python, varying, log_density

    def difference(
        self, arguments: Arguments, found: Outcome, *, incidental: bool = False, negligible: float = -np.inf
    ) -> str | None:
        """How `found` differs, as in "gives 1 where Python gives 2". If Python alone raises, so does this.

        An `incidental` point, such as a random start, is not part of the result. It may be so far out that Python's own
        arithmetic overflows or underflows, and then there is no verdict. Nor is there one between log-densities that
        are both under `negligible`.
        """
        if not isinstance(found, Exception) and any(cause_of(np.asarray(part)) == Cause.CYCLE for part in found):
            return None  # Python would never return.
        expected = outcome_of(self._in_python, arguments)
        if isinstance(expected, Exception):
            if isinstance(found, Exception) or (incidental and isinstance(expected, OverflowError)):
                return None
            if _is_domain_error(expected) and not all(np.isfinite(part).all() for part in found):
                return None
            raise expected
        if isinstance(found, Exception):
            return f"raises {type(found).__name__} ({found}) where Python gives {_listed(expected)}"
        if self._close(found, expected):
            return None
        if self._log_density and not any(np.any(part >= negligible) for part in (*found, *expected)):
            return None
        if (incidental and self._leaves_range(arguments)) or self.is_rounding(arguments, found, expected):
            return None
        pairs = zip(found, expected, strict=True)
        ours, theirs = next((ours, theirs) for ours, theirs in pairs if not self._close([ours], [theirs]))
        if np.shape(ours) == np.shape(theirs) != ():
            index = tuple(np.argwhere(~self._matches(ours, theirs, 0.0))[0].tolist())
            return f"gives {_listed([ours[index]])} at {list(index)} where Python gives {_listed([theirs[index]])}"
        return f"gives {_listed([ours])} where Python gives {_listed([theirs])}"

    def _matches(self, ours: np.ndarray, theirs: np.ndarray, slack: np.ndarray | float) -> np.ndarray:
        ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
        size = np.where(np.isfinite(theirs), np.abs(theirs), 0.0)
        if self._log_density:
            ours, theirs = np.fmax(ours, -np.inf), np.fmax(theirs, -np.inf)
            tolerance = _LOG_DENSITY_TOLERANCE + 1e-11 * size
        else:
            tolerance = 1e-7 * size + 1e-12 * size.max(initial=0.0)
        with np.errstate(all="ignore"):
            near = np.abs(ours - theirs) <= tolerance + slack
        return near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))

    def _close(
        self, found: Sequence[np.ndarray], expected: Sequence[np.ndarray], slack: Sequence[np.ndarray] = ()
    ) -> bool:
        for k, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            if ours.shape != theirs.shape:
                return False
            if not ours.shape and abs(float(ours) - float(theirs)) < 1e-11 * abs(float(theirs)):
                continue  # The usual case, in a tenth of the time.
            if ours.tobytes() != theirs.tobytes() and not self._matches(ours, theirs, slack[k] if slack else 0.0).all():
                return False
        return True

    def _leaves_range(self, arguments: Arguments) -> bool:
        events: list[str] = []
        with np.errstate(all="ignore", over="call", under="call", call=lambda event, _: events.append(event)):
            self._in_python(arguments)
        return bool(events)

    def is_rounding(self, arguments: Arguments, found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> bool:
        """Whether Python's own results scatter as widely, as they do after cancellation or at the edge of a branch."""
        rng = np.random.default_rng(0)
        floats = [name for name in self._varying if getattr(arguments[name], "dtype", None) == np.float64]
        scatter = [np.zeros(part.shape) for part in expected]
        for size in (_LAST_BITS, _SHORT_MOVE, *_LONG_MOVES):
            moves = {name: size * rng.choice([-1, 1], np.shape(arguments[name])) for name in floats}
            sides = self._either_side(arguments, moves, [part.shape for part in expected])
            if size == _LAST_BITS and any(self._close(found, side) for side in sides):
                return True
            if len(sides) == 2:
                for widest, middle, above, below in zip(scatter, expected, *sides, strict=True):
                    np.maximum(widest, self._noise(size, middle, above, below), out=widest)
        if self._log_density and not np.isfinite(found[0]).any() and np.any(scatter[0] > _MEANINGLESS):
            return True  # As where a matrix is positive definite by rounding alone.
        return self._close(found, expected, [_NOISE_MARGIN * widest for widest in scatter])

    def _either_side(
        self, arguments: Arguments, moves: dict[str, np.ndarray], shapes: list[tuple[int, ...]]
    ) -> list[Sequence[np.ndarray]]:
        """Python's results after these relative moves, and after their opposites, where it gives the right shapes."""
        sides = []
        for sign in (1, -1):
            moved = {name: np.asarray(arguments[name] * (1 + sign * move)) for name, move in moves.items()}
            side = outcome_of(self._in_python, {**arguments, **moved})
            if not isinstance(side, Exception) and [part.shape for part in side] == shapes:
                sides.append(side)
        return sides

    def _noise(self, size: float, middle: np.ndarray, above: np.ndarray, below: np.ndarray) -> np.ndarray:
        """The rounding error that shows in a result, from its values after a move of this size each way."""
        with np.errstate(all="ignore"):
            rise, fall = np.subtract(above, middle, dtype=float), np.subtract(below, middle, dtype=float)
            # Over a longer move the function really changes, but its second difference is still all rounding.
            noise = np.abs(rise) + np.abs(fall) if size == _LAST_BITS else np.abs(rise + fall)
            if size in _LONG_MOVES:
                scale = 1 if self._log_density else np.abs(middle)
                noise = np.minimum(noise, _MOST_FROM_LONG_MOVES * scale)
        return np.where(np.isfinite(noise), noise, 0.0)


def _listed(parts: Sequence[np.ndarray]) -> str:
    with np.printoptions(threshold=8, edgeitems=2, linewidth=10**6):
        return ", ".join(str(part) for part in parts)
