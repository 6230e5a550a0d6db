"""Means and paired differences. The patient is the unit: its splits are averaged first."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from cardiotwin.comparison.runner import METRICS

LEVEL = 0.95


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float  # half the width of Student's interval; NaN for one patient
    count: int

    @classmethod
    def of(cls, values: pd.Series) -> "Estimate":
        values = values.dropna()
        margin = stats.t.ppf((1 + LEVEL) / 2, len(values) - 1) * values.sem() if len(values) > 1 else np.nan
        return cls(float(values.mean()), float(margin), len(values))

    @property
    def sign(self) -> int:
        """Zero where the interval holds zero, or there is none."""
        return int(np.sign(self.mean)) if abs(self.mean) > self.margin else 0


def by_patient(table: pd.DataFrame) -> pd.DataFrame:
    """Indexed by supports, method and patient."""
    scored = table[table["error"].isna()].astype({"supports": int} | dict.fromkeys(METRICS, float))
    return scored.groupby(["supports", "method", "patient"])[METRICS].mean()


def difference(scores: pd.DataFrame, metric: str, method: str, reference: str) -> Estimate:
    """`method` less `reference`, over the patients that both have. `scores` is indexed by method and patient."""
    wide = scores[metric].unstack("method").reindex(columns=[method, reference])
    return Estimate.of(wide.iloc[:, 0] - wide.iloc[:, 1])
