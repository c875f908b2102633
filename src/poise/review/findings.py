"""One thing that a review found."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Level = Literal["problem", "note", "ok"]
_ORDER = ("problem", "note", "ok")


@dataclass(frozen=True)
class Finding:
    """A `problem` stands in the way of a good controller. A `note` is worth knowing."""

    topic: str
    level: Level
    text: str
    remedy: str = ""

    def __str__(self) -> str:
        remedy = f"\n{'':9}Remedy: {self.remedy}" if self.remedy else ""
        return f"{self.level:9}{self.topic.capitalize()}: {self.text}{remedy}"


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _ORDER.index(finding.level))


def duration(seconds: float) -> str:
    for unit, size in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"
