"""The agents of Stephan et al., which learn at each step from the cost that they feel."""

from poise.learners.online.adhdp import ADHDP
from poise.learners.online.chance import RandomAgent
from poise.learners.online.q import GrowingGasQ, NeuralGasQ, QTable

__all__ = ["ADHDP", "GrowingGasQ", "NeuralGasQ", "QTable", "RandomAgent"]
