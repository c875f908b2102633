"""The tricks of Riedmiller's section 5. The defaults are the recipe of section 6."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from poise.task import Config


class NFQSettings(Config):
    """`[learner.nfq]`. Delays (section 5.7) are met by `command_history` in `[state]`."""

    scale_inputs: bool = True
    """Scale each input to mean 0 and deviation 1, anew in each iteration (5.1)."""
    inner_goal: float = Field(0.0, ge=0, le=1)
    """X++ as a share of each tolerance: a slow arrival there has no further costs (5.2).
    At 0 it is only the centre of the goal, which the hints stand for."""
    hints: NonNegativeInt = 100
    """How many artificial transitions at the centre of the goal there are for each action (5.3).
    A task without a goal set, or with a reward or a cost function, gets none."""
    growing_batch: bool = True
    """Learn between episodes (5.4). If false, act at random and then learn from a fixed batch."""
    episodes_per_update: PositiveInt = 1
    """A growing batch is learned from after this many episodes: n in 5.4."""
    iterations: PositiveInt = 1
    """The iterations that then follow: k in 5.4."""
    batch_iterations: PositiveInt = 100
    """The iterations on a fixed batch, such as logs. Each looks one step further ahead."""
    hidden: tuple[Annotated[int, Field(ge=1, le=512)], ...] = Field((20, 20), max_length=8)
    """The units in each hidden layer (5.5)."""
    epochs: PositiveInt = 300
    """Rprop's sweeps through the patterns in each iteration (5.5)."""
    error_limit: PositiveFloat | None = None
    """Stop before `epochs` once the mean loss is this low (5.5)."""
    loss: Literal["squared", "cross-entropy"] = "squared"
    """What Rprop minimises."""
    reinitialise: bool = True
    """Begin each iteration with random weights, and not with the last ones (6.3)."""
    weight_range: PositiveFloat = 0.5
    """Random weights lie between minus and plus this."""
    exploration: float = Field(0.0, ge=0, le=1)
    """The chance of a random action in each step: ε in 5.6."""
    relabel: int = Field(4, ge=0, le=64)
    """With a `target_range`, each transition also teaches this many other targets."""
    rerun_share: float = Field(0.1, ge=0, le=0.9)
    """Without tests, this share of the episodes comes last and reruns the best controllers."""
    max_transitions: int = Field(100_000, ge=100)
    """Of more transitions than this, an even random sample is learned from."""
