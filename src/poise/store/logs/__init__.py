"""Reading logs: files, DataFrames, earlier runs and whole episodes, as episodes of one task."""

from poise.store.logs.sources import Source, Sources, read_logs
from poise.store.tally import Logs

__all__ = ["Logs", "Source", "Sources", "read_logs"]
