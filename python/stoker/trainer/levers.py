"""The six knobs that a controller sets, as levels from -1 to 1, like src/control/choice.h."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.float64]

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
LEVEL_STEP_MAX = 0.5


class Lever(NamedTuple):
    """Levels are logarithmic, unless the range begins at 0."""

    name: str
    least: int
    most: int


LEVERS = (
    Lever("stripe_count", 1, 64),
    Lever("stripe_bytes", MIB, 64 * MIB),
    Lever("dirty_share_percent", 5, 90),
    Lever("save_room_percent", 0, 50),
    Lever("readahead_bytes", 128 * KIB, 64 * MIB),
    Lever("upload_concurrency", 1, 32),
)
NAMES = tuple(lever.name for lever in LEVERS)
DEFAULT_VALUES = 64, 8 * MIB, 25, 0, 2 * MIB, 8

_MOST = np.array([lever.most for lever in LEVERS], float)
_IS_LINEAR = np.array([not lever.least for lever in LEVERS])
_BASE = np.array([lever.least or 1 for lever in LEVERS], float)
_SPAN = np.log(_MOST / _BASE)


def _in_range(levels: ArrayLike) -> Array:
    """A level that is no number counts as -1."""
    return np.fmin(np.fmax(np.asarray(levels, float), -1), 1)


def to_values(levels: ArrayLike) -> Array:
    share = (_in_range(levels) + 1) / 2
    return np.floor(np.where(_IS_LINEAR, _MOST * share, _BASE * np.exp(_SPAN * share)) + 0.5)


def to_levels(values: ArrayLike) -> Array:
    values = np.asarray(values, float)
    share = np.where(_IS_LINEAR, values / _MOST, np.log(np.maximum(values / _BASE, 1)) / _SPAN)
    return _in_range(2 * share - 1)


def approach(levels: Array, wanted: ArrayLike, ticks: float = 1) -> Array:
    """As near to `wanted` as so many of the server's ticks may go."""
    step = LEVEL_STEP_MAX * ticks
    return np.clip(_in_range(wanted), levels - step, levels + step)


DEFAULT_LEVELS = to_levels(DEFAULT_VALUES)
