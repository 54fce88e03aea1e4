"""Arrays so large that they are held once. Whatever needs one keeps a view, and goes through it a piece at a time."""

import mmap
from collections.abc import Iterator

import numpy as np

LARGE_BYTES = 2**23
_PIECE = 2**16  # Elements.


class _Holder:
    """The base of an array that nothing outside the engine changes, and so of all its views."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.__array_interface__ = array, array.__array_interface__


def _bases(array: np.ndarray) -> Iterator[object]:
    link: object = array
    while link is not None:
        yield link
        link = getattr(link, "base", None)


def held(array: np.ndarray) -> np.ndarray:
    """For an array that nothing else will change. If it is large, the result and its views need never be copied."""
    is_plain = type(array) in (np.ndarray, np.memmap) and array.dtype.kind in "biuf"
    return np.asarray(_Holder(array)) if is_plain and array.nbytes >= LARGE_BYTES else array


def is_held(array: np.ndarray) -> bool:
    return array.base is not None and any(isinstance(link, _Holder) for link in _bases(array))


def is_borrowed(array: np.ndarray) -> bool:
    """Whether a result of `held` lies in memory that is another's."""
    return isinstance(array.base, _Holder) and array.base.array.base is not None


def can_be_borrowed(array: np.ndarray) -> bool:
    """Whether a user's array is large, and is mapped from a file or cannot be written to."""
    if array.nbytes < LARGE_BYTES or not (array.flags.c_contiguous and array.flags.aligned):
        return False
    *_, owner = _bases(array)
    if isinstance(owner, _Holder):
        return can_be_borrowed(owner.array)
    return isinstance(owner, mmap.mmap) or (isinstance(owner, np.ndarray) and not owner.flags.writeable)


def pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    """All the elements, in views that are small enough to work on."""
    if array.size <= _PIECE:
        yield array
        return
    along = np.moveaxis(array, np.argmax(array.shape), 0)
    length = max(_PIECE * len(along) // array.size, 1)
    for start in range(0, len(along), length):
        yield along[start : start + length]


def is_finite(array: np.ndarray) -> bool:
    return all(np.isfinite(piece).all() for piece in pieces(array))


def has_nan(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and any(np.isnan(piece).any() for piece in pieces(array))
