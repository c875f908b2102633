"""What became of a log's rows. Nothing is left out or bridged without being counted here."""

from dataclasses import dataclass, field

from poise.control.episode import Episode
from poise.words import counted


@dataclass
class Tally:
    source: str
    rows: int = 0
    transitions: int = 0
    episodes: int = 0
    gaps: int = 0
    bad_rows: int = 0
    out_of_service: int = 0
    repeated: int = 0
    bridged: int = 0
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counts = {
            f"split at {counted(self.gaps, 'gap')}": self.gaps,
            f"{counted(self.bad_rows, 'row')} with an empty or bad cell left out": self.bad_rows,
            f"{counted(self.out_of_service, 'row')} out of service": self.out_of_service,
            f"{counted(self.repeated, 'repeated stamp')} dropped": self.repeated,
            f"{counted(self.bridged, 'short gap')} bridged": self.bridged,
        }
        gave = f"{counted(self.transitions, 'transition')} in {counted(self.episodes, 'episode')}"
        parts = [f"{counted(self.rows, 'row')} gave {gave}", *filter(counts.get, counts)]
        return " ".join([f"{self.source}: {'; '.join(parts)}.", *self.notes])


@dataclass(frozen=True)
class Logs:
    """Recorded experience, and an account of how it was read."""

    episodes: list[Episode]  # with targets that the task allows
    recorded: list[Episode]  # the same, with the set points that were in force
    rows: list[Episode]  # those before resampling, with a step for each row
    tallies: list[Tally]

    @property
    def transitions(self) -> int:
        return sum(map(len, self.episodes))

    @property
    def summary(self) -> str:
        return "\n".join(map(str, self.tallies))
