"""Run directories, and the reading of logs."""

from poise.store.run import Run, Setup, load
from poise.store.writer import RunWriter, default_folder

__all__ = ["Run", "RunWriter", "Setup", "default_folder", "load"]
