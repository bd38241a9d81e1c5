"""From a fitted simulator to a policy's file."""

import copy
import ctypes
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback

from . import levers
from .agents import ALGORITHMS
from .environment import Servers, Task
from .evaluation import Score, Trial
from .export import export
from .fit import Fit
from .levers import Array
from .network import Network
from .recording import Recording
from .scenario import exact, randomised
from .window import FEATURES, MEASURES, TOKENS, measure

FAMILIAR_FACTOR = 2  # times the most that training saw
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # of malloc.h
CHECKPOINT_STEPS_MIN = 100_000


@dataclass(frozen=True)
class Effort:
    worlds: int = 256
    search_worlds: int = 48
    search_generations: int = 6
    checkpoints: int = 10
    environments: int = 512


@dataclass(frozen=True)
class Request:
    algorithm: str
    seed: int
    steps: int | None = None
    history: bool = True
    command: str = ""
    effort: Effort = Effort()


class _KeepBest(BaseCallback):
    def __init__(
        self, network: Network, trial: Trial, steps: int, times: int, say: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._network, self._trial, self._say = network, trial, say
        self._steps, self._interval = steps, max(math.ceil(steps / times), CHECKPOINT_STEPS_MIN)
        self._tried_at, self._began = 0, time.monotonic()
        self.best, self._best_reward = network, -math.inf

    def _on_step(self) -> bool:
        if self._tried_at + self._interval <= self.num_timesteps < self._steps:
            self._try()
        return True

    def _on_training_end(self) -> None:
        self._try()

    def _try(self) -> None:
        self._tried_at = self.num_timesteps
        score = self._trial.of_policy(self._network)
        if score.reward > self._best_reward:
            self.best, self._best_reward = copy.deepcopy(self._network), score.reward
        seconds = time.monotonic() - self._began
        self._say(f"{self.num_timesteps:>11,} steps {seconds:5.0f} s   {_describe(score)}")


def _describe(score: Score) -> str:
    return f"stall {score.stall:6.2%}, reward {score.reward:.4f}"


def _sample_features(trial: Trial) -> np.typing.NDArray[np.float32]:
    """The newest tokens of episodes whose levers are set at random now and then."""
    servers = Servers(trial.task, trial.count, trial.seed)
    chance = np.random.default_rng([trial.seed, 3])
    wanted, tokens = servers.simulator.levels, []
    for _ in range(trial.task.episode_ticks):
        moves = chance.random(wanted.shape) < 0.05
        wanted = np.where(moves, chance.uniform(-1, 1, wanted.shape), wanted)
        servers.step(wanted)
        tokens.append(servers.window.tokens()[:, 0].copy())
    return np.reshape(tokens, (-1, len(FEATURES)))


def _familiar_most(simulated: Array, recordings: Sequence[Recording], tick_s: float) -> Array:
    recorded = [
        measure(one.readings.merged(max(round(tick_s / one.tick_s), 1))) for one in recordings
    ]
    most: Array = np.vstack([simulated, *recorded]).max(axis=0)
    # A measure is a share, or log(1 + amount). No share is strange, nor any amount below 1.
    return np.maximum(most + math.log(FAMILIAR_FACTOR), 1)


def _tune_process() -> None:
    torch.set_num_threads(1)  # the matrices are too small for more to pay
    # glibc would return each batch's memory to the kernel, which costs a third of the time.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_TRIM_THRESHOLD, levers.GIB)
        mallopt(M_MMAP_THRESHOLD, 32 * levers.MIB)


def train(
    fit: Fit, recordings: Sequence[Recording], request: Request, say: Callable[[str], None]
) -> bytes:
    """The same arguments give the same bytes, with the same libraries on the same kind of CPU."""
    _tune_process()
    torch.manual_seed(request.seed)
    effort, algorithm = request.effort, ALGORITHMS[request.algorithm]
    steps = request.steps or algorithm.steps
    task = Task(randomised(fit), fit.tick_s, fit.episode_ticks, TOKENS if request.history else 1)
    # The worlds that choose a checkpoint are neither trained on nor reported on.
    choosing = Trial(task, effort.worlds, request.seed + 1)
    reporting = Trial(task, effort.worlds, request.seed + 2)

    static = replace(choosing, count=effort.search_worlds).best_static(effort.search_generations)
    (usual,) = choosing.of_settings(static[None])
    values = zip(levers.NAMES, levers.to_values(static), strict=True)
    say("Best static setting: " + " ".join(f"{name}={value:.0f}" for name, value in values))
    say(f"{'static':>25}   {_describe(usual)}")

    network = Network(task.token_count)
    features = _sample_features(choosing)
    network.standardise(features)
    learning = replace(task, anchor=static, usual_reward=usual.reward)
    keeper = _KeepBest(network, choosing, steps, effort.checkpoints, say)
    agent = algorithm.make_agent(learning, network, request.seed, effort.environments)
    agent.learn(steps, callback=keeper)

    results = []
    as_fitted = replace(reporting, task=replace(task, draw=exact(fit)))
    for name, trial in ("randomised", reporting), ("as fitted", as_fitted):
        ours, (theirs,) = trial.of_policy(keeper.best), trial.of_settings(static[None])
        results.append(f"{name}: {ours.stall:.2%}, and {theirs.stall:.2%} with the static setting")
        say(f"Simulated stall, {results[-1]}")
    origin = {
        "algorithm": request.algorithm,
        "command": request.command,
        "seed": str(request.seed),
        "steps": str(steps),
        "fit": fit.describe(),
        "simulated_stall": "; ".join(results),
    }
    simulated = features[:, : len(MEASURES)].astype(float)
    return export(
        keeper.best, _familiar_most(simulated, recordings, fit.tick_s), fit.tick_s, origin
    )
