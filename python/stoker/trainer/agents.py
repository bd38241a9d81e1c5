"""PPO and SAC of Stable-Baselines3, with a policy's network as the actor.

The critics are plain networks that see the simulator's hidden state, which makes their estimates
steadier and cheaper. Only the actor is exported.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.sac.policies import SACPolicy

from .environment import Task, VectorEnvironment
from .network import HIDDEN, Network
from .simulator import PRIVILEGED_COUNT
from .window import FEATURES

DISCOUNT = 0.96
CRITIC_LAYERS = [96, 96]
START_LEVEL_MAX = 0.85  # nearer the ends, tanh would leave no room to explore

# Exploration fades from the first to the second. Noise is not neutral here: one high save_room
# evicts for good. So a policy that ends its training noisy is wrong once it is exported without.
PPO_NOISE = 0.5, 0.1
SAC_ENTROPY_WEIGHT = 0.001, 0.0001
SAC_FIRST_NOISE = 0.4
# SAC's actor follows its critics, so it waits for them for this share of the training.
SAC_ACTOR_PACE, SAC_ACTOR_DELAY = 0.3, 0.08


class ActorFeatures(BaseFeaturesExtractor):
    def __init__(self, observation_space: Any, network: Network) -> None:
        super().__init__(observation_space, HIDDEN)
        self.network = network

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        tokens = observations[:, :-PRIVILEGED_COUNT].unflatten(1, (-1, len(FEATURES)))
        return self.network.encode(tokens)


class CriticFeatures(BaseFeaturesExtractor):
    """The newest token and the hidden state."""

    def __init__(self, observation_space: Any, network: Network) -> None:
        super().__init__(observation_space, len(FEATURES) + PRIVILEGED_COUNT)
        self.center, self.scale = network.center, network.scale

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        newest = (observations[:, : len(FEATURES)] - self.center) * self.scale
        return torch.cat([newest, observations[:, -PRIVILEGED_COUNT:]], dim=1)


class _PPOPolicy(ActorCriticPolicy):
    def _build_mlp_extractor(self) -> None:
        critic = CriticFeatures(self.observation_space, **self.features_extractor_kwargs)
        self.vf_features_extractor = critic
        super()._build_mlp_extractor()
        # Its critic takes as many features as its actor, unless it is given another first layer.
        self.mlp_extractor.value_net[0] = torch.nn.Linear(critic.features_dim, CRITIC_LAYERS[0])


class _SACPolicy(SACPolicy):
    def make_critic(self, features_extractor: Any = None) -> Any:
        critic = CriticFeatures(self.observation_space, **self.features_extractor_kwargs)
        return super().make_critic(critic)


def _fading(first: float, last: float, share_left: float) -> float:
    return last * math.pow(first / last, max(share_left, 0))


class _PPO(PPO):
    def train(self) -> None:
        super().train()
        self.policy.log_std.fill_(math.log(_fading(*PPO_NOISE, self._current_progress_remaining)))


class _SAC(SAC):
    def _update_learning_rate(self, optimizers: Any) -> None:
        super()._update_learning_rate(optimizers)
        share_left = self._current_progress_remaining
        self.ent_coef_tensor.fill_(_fading(*SAC_ENTROPY_WEIGHT, share_left))
        readiness = min(max((1 - share_left) / SAC_ACTOR_DELAY - 1, 0), 1)
        self.actor.optimizer.param_groups[0]["lr"] *= SAC_ACTOR_PACE * readiness


def _policy_options(network: Network) -> dict[str, Any]:
    return {
        "features_extractor_class": ActorFeatures,
        "features_extractor_kwargs": {"network": network},
        "share_features_extractor": False,
        "activation_fn": torch.nn.ReLU,
        "optimizer_kwargs": {"fused": True},
    }


def _begin_at_anchor(network: Network, output: torch.nn.Linear, task: Task) -> None:
    """Makes the agent's last layer the network's, and has it choose the static setting."""
    network.output = output
    with torch.no_grad():
        output.weight *= 0.01
        output.bias.copy_(
            torch.tensor(task.anchor).clamp(-START_LEVEL_MAX, START_LEVEL_MAX).atanh()
        )


def _falling(first: float) -> Callable[[float], float]:
    return lambda share_left: first * (0.05 + 0.95 * max(share_left, 0))


def _ppo(task: Task, network: Network, seed: int, count: int) -> PPO:
    agent = _PPO(
        _PPOPolicy,
        VectorEnvironment(task, count, seed, bound=5, squash=np.tanh),
        learning_rate=_falling(2e-3),
        n_steps=16,
        batch_size=min(512, count),
        n_epochs=2,
        gamma=DISCOUNT,
        gae_lambda=0.8,
        max_grad_norm=1,
        policy_kwargs={
            **_policy_options(network),
            "net_arch": {"pi": [], "vf": CRITIC_LAYERS},
            "log_std_init": math.log(PPO_NOISE[0]),
            "ortho_init": False,
        },
        seed=seed,
        device="cpu",
    )
    agent.policy.log_std.requires_grad_(False)
    _begin_at_anchor(network, agent.policy.action_net, task)
    return agent


def _sac(task: Task, network: Network, seed: int, count: int) -> SAC:
    agent = _SAC(
        _SACPolicy,
        VectorEnvironment(task, count, seed, bound=1, squash=np.asarray),
        learning_rate=_falling(2e-3),
        buffer_size=400 * count,
        learning_starts=0,
        batch_size=min(256, count),
        tau=0.02,
        gamma=DISCOUNT,
        train_freq=4,
        gradient_steps=12,
        n_steps=3,
        ent_coef=SAC_ENTROPY_WEIGHT[0],
        policy_kwargs={**_policy_options(network), "net_arch": {"pi": [], "qf": CRITIC_LAYERS}},
        seed=seed,
        device="cpu",
    )
    torch.nn.init.zeros_(agent.actor.log_std.weight)
    torch.nn.init.constant_(agent.actor.log_std.bias, math.log(SAC_FIRST_NOISE))
    _begin_at_anchor(network, agent.actor.mu, task)
    return agent


class Algorithm(NamedTuple):
    make_agent: Callable[[Task, Network, int, int], Any]  # whose learning changes the network
    steps: int  # by default


ALGORITHMS = {"ppo": Algorithm(_ppo, 2_000_000), "sac": Algorithm(_sac, 1_200_000)}
