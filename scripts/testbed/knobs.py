"""Static settings of the six knobs that controllers set."""

import math
import random

KIB, MIB = 1 << 10, 1 << 20

Knobs = dict[str, int]

# What the sweep tries. The search looks between the first and the last.
VALUES = {
    "stripe_count": (1, 4, 8),
    "stripe_bytes": (MIB, 8 * MIB, 64 * MIB),
    "dirty_share_percent": (5, 50, 90),
    "save_room_percent": (0, 30, 50),
    "readahead_bytes": (128 * KIB, 4 * MIB, 64 * MIB),
    "upload_concurrency": (1, 4, 32),
}

USUAL = {name: values[1] for name, values in VALUES.items()} | {"stripe_count": 8}

# The best in the trainer's simulator, which can try far more settings than the bed can.
SIMULATED = dict(zip(VALUES, (8, 4 * MIB, 74, 46, 7 * MIB, 2), strict=True))

# The knobs that it does not name stay at the server's defaults.
CONVENTIONAL = {"stripe_count": 1, "readahead_bytes": 128 * KIB, "upload_concurrency": 2}


def random_knobs(chance: random.Random) -> Knobs:
    def between(least: int, most: int) -> float:
        if not least:
            return chance.uniform(least, most)
        return math.exp(chance.uniform(math.log(least), math.log(most)))

    return {name: round(between(values[0], values[-1])) for name, values in VALUES.items()}
