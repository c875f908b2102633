"""Small multilayer perceptrons on fused, vectorised kernels. They know nothing of control."""

from poise.nets.adam import Adam
from poise.nets.mlp import MLP

__all__ = ["MLP", "Adam"]
