"""The simulator as a policy meets it, for Gymnasium and for Stable-Baselines3."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv

from .levers import DEFAULT_LEVELS, LEVERS, Array
from .recording import FLOWS, Readings
from .simulator import PRIVILEGED_COUNT, Draw, Simulator, Tick
from .window import FEATURES, TOKENS, Window

Observations: TypeAlias = NDArray[np.float32]

# The simulator's telemetry is smoother than a server's, and its waits are estimates. These flows
# are blurred at each tick, and the waits also have a bias that lasts for the episode.
WAITS = "backing_wait_s", "room_wait_s", "drive_wait_s"
BLURRED = *WAITS, "fetched_bytes", "drained_bytes", "hit_bytes", "miss_bytes"
BLUR_MAX, BIAS = 0.4, 0.5  # deviations of the logarithm

# Keeps a lever near its anchor while moving it gains nothing, where the simulator cannot say what
# is best. As a share of the time, for each squared level of distance.
STRAYING_COST = 0.001
STAGGERED_GROUPS = 8


@dataclass(frozen=True)
class Task:
    draw: Draw
    tick_s: float
    episode_ticks: int
    token_count: int = TOKENS
    anchor: Array = field(default_factory=DEFAULT_LEVELS.copy)
    usual_reward: float = 0  # is subtracted, so that values begin near 0


class Servers:
    """Simulated servers, each with its window."""

    def __init__(self, task: Task, count: int, seed: int) -> None:
        self.task = task
        self.simulator = Simulator(task.draw, count, task.tick_s, seed)
        self.window = Window(count, task.token_count)
        self._chance = np.random.default_rng([seed, 1])
        self._bias, self._blur = np.zeros((2, count, len(FLOWS)))
        self._draw_errors(np.ones(count, bool))

    def _draw_errors(self, mask: NDArray[np.bool_]) -> None:
        count = int(mask.sum())
        self._bias[mask] = self._chance.normal(0, BIAS, (count, len(FLOWS))) * np.isin(FLOWS, WAITS)
        self._blur[mask] = self._chance.uniform(0, BLUR_MAX, (count, 1)) * np.isin(FLOWS, BLURRED)

    def reset(self, mask: NDArray[np.bool_]) -> None:
        self.simulator.reset(mask)
        self.window.reset(mask)
        self._draw_errors(mask)

    def step(self, wanted: Array) -> Tick:
        tick = self.simulator.step(wanted)
        true = tick.readings
        error = np.exp(self._bias + self._blur * self._chance.standard_normal(self._blur.shape))
        self.window.push(Readings(true.flows * error, true.stocks, true.levels))
        return tick

    def reward(self, wanted: Array, tick: Tick) -> Array:
        straying: Array = np.square(wanted - self.task.anchor).sum(axis=1)
        return tick.reward - STRAYING_COST * straying - self.task.usual_reward

    def observe(self) -> Observations:
        """The tokens, and then what only a critic is shown."""
        tokens = self.window.tokens()
        parts = [tokens.reshape(len(tokens), -1), self.simulator.privileged()]
        return np.concatenate(parts, axis=1, dtype=np.float32)


def _observation_space(task: Task) -> gymnasium.spaces.Box:
    size = task.token_count * len(FEATURES) + PRIVILEGED_COUNT
    return gymnasium.spaces.Box(-50, 50, (size,), np.float32)


class Environment(gymnasium.Env):
    """One server. An action is the wanted levels."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.observation_space = _observation_space(task)
        self.action_space = gymnasium.spaces.Box(-1, 1, (len(LEVERS),), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        self._servers = Servers(self.task, 1, int(self.np_random.integers(1 << 62)))
        self._age = 0
        return self._servers.observe()[0], {}

    def step(self, action: Array) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        wanted = np.asarray(action, float)[None]
        tick = self._servers.step(wanted)
        self._age += 1
        reward = float(self._servers.reward(wanted, tick)[0])
        truncated = self._age >= self.task.episode_ticks
        return self._servers.observe()[0], reward, False, truncated, {"stall_s": tick.stall_s[0]}


class VectorEnvironment(VecEnv):
    """Many of them in one step. Actions up to `bound` become levels through `squash`."""

    render_mode = None

    def __init__(
        self, task: Task, count: int, seed: int, bound: float, squash: Callable[[Array], Array]
    ) -> None:
        self._servers, self._squash = Servers(task, count, seed), squash
        actions = gymnasium.spaces.Box(-bound, bound, (len(LEVERS),), np.float32)
        super().__init__(count, _observation_space(task), actions)

    def reset(self) -> Observations:
        self._servers.reset(np.ones(self.num_envs, bool))
        # First episodes are cut short, so that every batch holds young and old ones.
        groups = np.arange(self.num_envs) % STAGGERED_GROUPS
        self._ages = groups * self._servers.task.episode_ticks // STAGGERED_GROUPS
        return self._servers.observe()

    def step_async(self, actions: Array) -> None:
        self._wanted = self._squash(np.asarray(actions, float))

    def step_wait(self) -> tuple[Observations, Array, NDArray[np.bool_], list[dict[str, Any]]]:
        servers = self._servers
        rewards = servers.reward(self._wanted, servers.step(self._wanted))
        observations = servers.observe()
        self._ages += 1
        ended = self._ages >= servers.task.episode_ticks
        infos: list[dict[str, Any]] = [{}] * self.num_envs
        if ended.any():
            for i in np.flatnonzero(ended):
                infos[i] = {"terminal_observation": observations[i], "TimeLimit.truncated": True}
            self._ages[ended] = 0
            servers.reset(ended)
            observations = servers.observe()
        return observations, rewards, ended, infos

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, **options: Any) -> list[Any]:
        raise TypeError("these environments are rows of arrays, and have no methods of their own")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
