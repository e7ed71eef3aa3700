"""A grid search, with one Ray task for each candidate."""

import ray
from line.data import error


@ray.remote(scheduling_strategy="SPREAD")
def trial(slope: float) -> tuple[float, float]:
    return error(slope, 0) + error(slope, 1), slope


_, best = min(ray.get([trial.remote(quarters / 4) for quarters in range(12)]))
print(f"the best slope is {best}")
