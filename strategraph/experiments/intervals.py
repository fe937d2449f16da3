"""How far a figure may be from what other runs or tasks would give. Every interval is of 95%."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

_LEVEL = 0.95
_FEWEST_ALIKE = 6  # Fewer pairs that all have the same gap do so by chance more than once in twenty.
_Z = NormalDist().inv_cdf((1 + _LEVEL) / 2)


@dataclass(frozen=True)
class Difference:
    """One variant's figure minus another's, on the runs or tasks that both finished.

    Attributes:
        interval: Paired over those; None if there is only one, or a few that show no spread.
        pairs: How many there are.
    """

    variant: str
    against: str
    measure: str
    value: float
    interval: tuple[float, float] | None
    pairs: int

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]

    def __str__(self) -> str:
        """In points, such as "+4.0 ± 5.2"."""
        reach = f" ± {100 * (self.interval[1] - self.value):.1f}" if self.interval else ""
        return f"{round(100 * self.value, 1) + 0.0:+.1f}{reach}"


def paired(gaps: Sequence[tuple[float, float]]) -> tuple[float, tuple[float, float] | None]:
    """From each run's difference of two sums and its weight: the pooled difference, and Student's interval.

    The checks of one run rise and fall together, so the run is the observation and the check is not.
    """
    weight, count = sum(size for _, size in gaps), len(gaps)
    value = sum(gap for gap, _ in gaps) / weight
    if count < 2:
        return value, None
    error = math.sqrt(count / (count - 1) * sum((gap - value * size) ** 2 for gap, size in gaps)) / weight
    if value and error < 1e-12 and count < _FEWEST_ALIKE:
        return value, None
    reach = _student(count - 1) * error
    return value, (value - reach, value + reach)


def wilson(successes: float, trials: int) -> tuple[float, float]:
    if not trials:
        return 0.0, 1.0
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(max(successes * (trials - successes), 0) / trials + _Z**2 / 4) / (trials + _Z**2)
    return (centre - reach if successes else 0.0), (centre + reach if successes < trials else 1.0)


@functools.cache
def _student(degrees: int) -> float:
    """Student's critical value. With t = sqrt(degrees) * tan(angle), the density is a power of the angle's cosine."""
    whole = math.exp(math.lgamma(degrees / 2) - math.lgamma((degrees + 1) / 2)) * math.sqrt(math.pi) / 2
    step = whole / 20_000
    area = angle = 0.0
    while area < whole * _LEVEL:
        area += step * math.cos(angle + step / 2) ** (degrees - 1)
        angle += step
    return math.sqrt(degrees) * math.tan(angle - (area - whole * _LEVEL) / math.cos(angle) ** (degrees - 1))
