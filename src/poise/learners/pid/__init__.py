"""The PID to beat: with the user's gains, or paired and tuned in a model of the plant."""

from poise.learners.pid.learner import PID
from poise.learners.pid.loops import describe, pid_controller

__all__ = ["PID", "describe", "pid_controller"]
