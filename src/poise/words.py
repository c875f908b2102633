"""Messages, and how counts and times are written in them."""

import sys
from contextlib import suppress


def tell(text: str) -> None:
    """Say something that is not a result. The user's terminal may be gone."""
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
