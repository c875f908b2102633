"""Reading logs: files, DataFrames, earlier runs and whole episodes, as episodes of one task."""

from poise.store.logs.sources import Logs, Source, Sources, read_logs

__all__ = ["Logs", "Source", "Sources", "read_logs"]
