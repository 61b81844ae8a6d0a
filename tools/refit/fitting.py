"""Fits the logarithms of the constants to the logarithms of the times, by Levenberg-Marquardt.

Every prediction comes from the library, so the derivatives are finite differences.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from cost_file import constants_of, with_values
from numpy.typing import NDArray
from timings import Programs, Timed, question

Vector = NDArray[np.float64]

# A product whose best-ranked candidate loses 1% counts as much as a time that is missed by 5%.
REGRET_WEIGHT = 5.0
# Candidates whose predictions are about this close share the first rank. That makes the regret a
# smooth function of the constants.
TIE = 0.03
# Moving a constant by a factor of e counts as much as one error of this many times the typical one.
# The worse the model explains the timings, the nearer a constant therefore stays to its old value.
INERTIA = 8.0
DIFFERENCE = 0.02
DAMPINGS = (0.01, 0.1, 1, 10, 100, 1000)
LEAST_GAIN = 0.005
MOST_ITERATIONS = 10


@dataclass(frozen=True)
class Quality:
    """An error is |predicted / measured - 1|. The regret of a product is how much longer its
    best-ranked candidate takes than its fastest."""

    median_error: float
    error_p90: float
    mean_regret: float
    regret_p90: float
    worst_regret: float


class Sample:
    """The timings of some products, in one vector."""

    def __init__(self, programs: Programs, all_timed: list[Timed]) -> None:
        self.programs = programs
        self.questions = [
            question(timed.target, timed.product, kernel)
            for timed in all_timed
            for kernel in timed.seconds
        ]
        self.measured = np.log([each for timed in all_timed for each in timed.seconds.values()])
        ends = np.cumsum([len(timed.seconds) for timed in all_timed])
        self.products = np.split(np.arange(len(self.questions)), ends[:-1])

    def predicted(self, costs: str) -> Vector:
        predictions = self.programs.predict(self.questions, costs)
        logarithms: Vector = np.log([each.seconds for each in predictions])
        return logarithms

    def quality(self, costs: str) -> Quality:
        predicted = self.predicted(costs)
        errors = np.abs(np.expm1(predicted - self.measured))
        regrets = np.expm1(
            [
                self.measured[own][predicted[own].argmin()] - self.measured[own].min()
                for own in self.products
            ]
        )
        return Quality(
            float(np.median(errors)),
            float(np.quantile(errors, 0.9)),
            float(regrets.mean()),
            float(np.quantile(regrets, 0.9)),
            float(regrets.max()),
        )

    def residuals(self, predicted: Vector) -> Vector:
        """Each timing's error, and then each product's weighted regret."""
        regrets = []
        for own in self.products:
            chances = np.exp((predicted[own].min() - predicted[own]) / TIE)
            losses = self.measured[own] - self.measured[own].min()
            regrets.append(REGRET_WEIGHT * chances @ losses / chances.sum())
        return np.concatenate([predicted - self.measured, regrets])


def fit(sample: Sample, costs: str, architecture: str, keys: list[str]) -> dict[str, float]:
    """New values for those of `keys` on which any of the timings depends."""
    old = constants_of(costs, architecture)

    def values_after(moves: Vector) -> dict[str, float]:
        values = np.clip([old[key] for key in keys] * np.exp(moves), 1e-3, 1e9)
        return dict(zip(keys, map(float, values), strict=True))

    def residuals(moves: Vector) -> Vector:
        spelled = {key: repr(value) for key, value in values_after(moves).items()}
        return sample.residuals(sample.predicted(with_values(costs, architecture, spelled)))

    moves = np.zeros(len(keys))
    current = residuals(moves)
    identity = np.eye(len(keys))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for _ in range(MOST_ITERATIONS):
            stiffness = INERTIA**2 * np.mean(current**2)
            nearby = pool.map(residuals, moves + DIFFERENCE * identity)
            jacobian = (np.array(list(nearby)) - current).T / DIFFERENCE
            gradient = jacobian.T @ current + stiffness * moves
            curvature = jacobian.T @ jacobian + stiffness * identity
            # The shorter steps serve where a `max` in the model spoils the longer ones.
            trials = [moves]
            trials += [
                moves - np.linalg.solve(curvature + each * identity, gradient) for each in DAMPINGS
            ]
            results = [current, *pool.map(residuals, trials[1:])]
            totals = np.sum(np.square(results), 1) + stiffness * np.sum(np.square(trials), 1)
            best = int(totals.argmin())
            moves, current = trials[best], results[best]
            if totals[best] >= (1 - LEAST_GAIN) * totals[0]:
                break
    return {key: value for key, value in values_after(moves).items() if value != old[key]}
