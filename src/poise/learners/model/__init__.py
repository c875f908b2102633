"""A model of the plant, fitted to its episodes."""

from poise.learners.model.fitting import fit_model
from poise.learners.model.model import Model
from poise.learners.model.simulation import ModelPlant

__all__ = ["Model", "ModelPlant", "fit_model"]
