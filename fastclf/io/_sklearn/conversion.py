"""One model beside its counterpart, and what differs between them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._core.jit import Array

NEVER = -1e30  # the score of a class that can't win, which float32 holds too
_MOST_ROWS, _LEAST_ROWS, _MOST_VALUES = 64, 2, 2**20


@dataclass
class Conversion:
    """A family's function completes `theirs`, which has our public attributes, and sets `rows`."""

    ours: Any
    theirs: Any
    given: Any = None  # rows of the user's, as this model gets them
    rows: Any = None  # made up from the model, to check the result on
    tolerance: float = 1e-4  # of that check, as a share of the largest output
    errors: dict[str, float] = field(default_factory=dict)  # that some methods may have besides
    differences: list[str] = field(default_factory=list)
    unchecked: set[str] = field(default_factory=set)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def differs(self, how: str, *methods: str) -> None:
        """Note a difference to warn of, and the methods whose outputs it changes."""
        self.differences.append(how)
        self.unchecked.update(methods)

    @property
    def n_rows(self) -> int:
        """How many rows to check on."""
        n_columns = getattr(self.theirs, "n_features_in_", 1)
        return int(np.clip(_MOST_VALUES // n_columns, _LEAST_ROWS, _MOST_ROWS))

    def noise(self) -> Array:
        """Draw rows of standard normal values."""
        return self.random.normal(size=(self.n_rows, self.theirs.n_features_in_))

    def draws(self, count: int) -> Array:
        """Draw a number below `count` for each row."""
        return self.random.integers(count, size=self.n_rows)

    def between(self, points: Any) -> Any:
        """Draw rows on the lines between some `points`, which may be sparse."""
        first, second = (points[self.draws(points.shape[0])].astype(float) for _ in range(2))
        return 0.618 * first + 0.382 * second


def refusal(model: Any, reason: str) -> ValueError:
    """Return the error for a model that has no counterpart as it is."""
    return ValueError(f"to_sklearn can't convert this {type(model).__name__}: {reason}")
