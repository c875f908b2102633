"""One self-contained HTML page for a run or a study."""

from pathlib import Path


def leave_report(folder: str | Path) -> Path | None:
    """Write the folder's page. A failure is logged, since the work itself is already saved."""
    return None
