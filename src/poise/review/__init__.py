"""Reviewing a task and its data, and judging a controller that was fitted to logs."""

from poise.review.evidence import Evidence
from poise.review.findings import Finding, Level
from poise.review.settings import review_task
from poise.review.verdict import Verdict, judge, review_data

__all__ = ["Evidence", "Finding", "Level", "Verdict", "judge", "review_data", "review_task"]
