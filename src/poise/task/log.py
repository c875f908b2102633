"""What the task file says of logs."""

from poise.task.config import Config
from poise.task.signals import Column


class Log(Config):
    """`[log]`: how to read recorded data."""

    time: Column | None = None
    """The time column. Without it, rows are one interval apart."""
