"""How policies and static settings fare in the simulator."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .environment import Servers, Task
from .levers import DEFAULT_LEVELS, Array
from .network import Network
from .simulator import Simulator
from .world import World

CANDIDATES, ELITES = 24, 5


class Score(NamedTuple):
    reward: float  # of a mean tick
    stall: float  # as a share of the time


@dataclass(frozen=True)
class Trial:
    """One episode in each of `count` worlds, which are the same for every contender."""

    task: Task
    count: int
    seed: int

    def of_policy(self, network: Network) -> Score:
        servers = Servers(self.task, self.count, self.seed)
        sums = np.zeros(2)
        for _ in range(self.task.episode_ticks):
            tick = servers.step(network.choose(servers.window.tokens()))
            sums += tick.reward.mean(), tick.stall_s.mean() / self.task.tick_s
        return Score(*sums / self.task.episode_ticks)

    def of_settings(self, settings: Array) -> list[Score]:
        """Each row is a static setting's levels, which are in force from the start."""
        task, levels = self.task, np.repeat(settings, self.count, axis=0)

        def draw(chance: np.random.Generator, count: int) -> World:
            worlds = task.draw(chance, self.count).rows(np.arange(count) % self.count)
            return worlds.but(levels=levels)

        simulator = Simulator(draw, len(levels), task.tick_s, self.seed)
        sums = np.zeros((2, len(levels)))
        for _ in range(task.episode_ticks):
            tick = simulator.step(levels)
            sums += tick.reward, tick.stall_s / task.tick_s
        means = sums.reshape(2, len(settings), self.count).mean(axis=2) / task.episode_ticks
        return [Score(*mean) for mean in means.T]

    def best_static(self, generations: int) -> Array:
        """By the cross-entropy method, from the server's defaults."""
        chance = np.random.default_rng([self.seed, 2])
        best = center = DEFAULT_LEVELS
        spread = np.full(len(best), 0.7)
        for _ in range(generations):
            settings = np.clip(chance.normal(center, spread, (CANDIDATES, len(best))), -1, 1)
            settings[:2] = best, center
            rewards = np.array([score.reward for score in self.of_settings(settings)])
            elites = settings[np.argsort(-rewards, kind="stable")[:ELITES]]
            best, center, spread = elites[0], elites.mean(axis=0), (spread + elites.std(axis=0)) / 2
        return best
