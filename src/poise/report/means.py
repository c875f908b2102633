"""A study's scores as means over the seeds."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd
from scipy.special import stdtrit

CONFIDENCE = 0.95
PAIR = ["scenario", "learner"]
MEANS = [*PAIR, "score", "seeds", "mean", "low", "high", "sd", "min", "max"]


def intervals(frame: pd.DataFrame, by: list[str], score: str) -> pd.DataFrame:
    """Return each group's mean, with Student's interval for it. One seed gives no interval."""
    groups = frame.dropna(subset=score).groupby(by, sort=False)[score]
    table = groups.agg(seeds="count", mean="mean", sd="std", min="min", max="max").reset_index()
    reach = stdtrit(table["seeds"] - 1, (1 + CONFIDENCE) / 2) * table["sd"] / table["seeds"] ** 0.5
    return table.assign(score=score, low=table["mean"] - reach, high=table["mean"] + reach)


def means(rows: pd.DataFrame, scores: Sequence[str]) -> pd.DataFrame:
    tables = [intervals(rows, PAIR, score)[MEANS] for score in scores if score in rows]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=MEANS)


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows as JSON can hold them, with None for what is missing."""
    text = json.dumps(frame.to_dict("records"))
    plain: list[dict[str, Any]] = json.loads(text, parse_constant=lambda name: None)
    return plain
