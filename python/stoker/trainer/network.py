"""A policy's network. src/control/encoder.c is the same."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from .levers import LEVERS
from .window import FEATURES

WIDTH, HEADS, HIDDEN = 32, 4, 64
HEAD_WIDTH = WIDTH // HEADS
DEVIATION_MIN = 0.2  # so that a feature which training hardly varies is not magnified


# Sums a vector's elements by head; transposed, it repeats each head's number.
_BY_HEAD = torch.eye(HEADS).repeat_interleave(HEAD_WIDTH, dim=0)


def _encode_newest(layer: nn.TransformerEncoderLayer, states: torch.Tensor) -> torch.Tensor:
    """layer(states)[0], for a fraction of the work. It avoids batches of tiny matrix products,
    which are slow on a CPU, and leaves out the keys' bias, which softmax cancels."""
    normal = layer.norm1(states)
    queries, keys, values = layer.self_attn.in_proj_weight.chunk(3)
    query_bias, _, value_bias = layer.self_attn.in_proj_bias.chunk(3)
    query = functional.linear(normal[0], queries, query_bias) / math.sqrt(HEAD_WIDTH)
    weights = ((normal @ keys.T * query) @ _BY_HEAD).softmax(0)
    attended = (weights @ _BY_HEAD.T * (normal @ values.T)).sum(0) + value_bias
    newest = states[0] + layer.self_attn.out_proj(attended)
    return newest + layer.linear2(layer.linear1(layer.norm2(newest)).relu())


class Network(nn.Module):
    def __init__(self, token_count: int, layer_count: int = 1) -> None:
        super().__init__()
        self.token_count = token_count
        self.register_buffer("center", torch.zeros(len(FEATURES)))
        self.register_buffer("scale", torch.ones(len(FEATURES)))
        self.embedding = nn.Linear(len(FEATURES), WIDTH)
        self.positions = nn.Parameter(0.5 * torch.randn(token_count, WIDTH))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, dropout=0, norm_first=True)
            for _ in range(layer_count)
        )
        self.norm = nn.LayerNorm(WIDTH)
        self.hidden = nn.Linear(WIDTH, HIDDEN)
        self.output = nn.Linear(HIDDEN, len(LEVERS))

    def standardise(self, features: NDArray[np.float32]) -> None:
        """From a sample of tokens, one to a row."""
        sample = torch.from_numpy(features)
        self.center.copy_(sample.mean(0))
        self.scale.copy_(1 / sample.std(0).clamp(min=DEVIATION_MIN))

    def encode(self, tokens: torch.Tensor) -> torch.Tensor:
        """From tokens by window, age and feature to what `output` takes."""
        # Standardising the weights costs less than standardising the batch.
        weight = self.embedding.weight * self.scale
        offsets = self.positions + self.embedding.bias - weight @ self.center
        states = tokens.transpose(0, 1).contiguous() @ weight.T + offsets[:, None]
        for layer in self.layers[:-1]:
            states = layer(states)
        return self.hidden(self.norm(_encode_newest(self.layers[-1], states))).relu()

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.output(self.encode(tokens)).tanh()

    def choose(self, tokens: NDArray[np.float32]) -> NDArray[np.float64]:
        """The levels that it wants, for a batch of windows."""
        with torch.no_grad():
            return np.asarray(self(torch.from_numpy(tokens)), np.float64)
