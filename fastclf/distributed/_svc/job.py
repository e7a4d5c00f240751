"""What all tasks of one fit share: the kernel matrix, the size of the cache, and the deadline."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from sklearn.base import clone

from ..._base.inputs import canonical
from ..._core.parallel import SERIAL
from ..._core.rows import Matrix
from ...svm._exact.budget import extra_cache_bytes
from ...svm._exact.problem import SmoParams
from ...svm._exact.training import MatrixPlan, TrainingMatrix, memory_budget


class Job:
    """The fit of `model`, as far as a worker needs to know it."""

    def __init__(self, model: Any, plan: MatrixPlan, settings: SmoParams, C: float) -> None:
        self.model, self.plan = clone(model).set_params(n_jobs=1), plan
        self.class_weight, self.C = model.class_weight_, C
        # No two machines share the solver's clock.
        self._end_time = settings.deadline - time.monotonic() + time.time()

    def on_own_clock(self, settings: SmoParams) -> SmoParams:
        """Return the client's `settings`, with the deadline on this machine's clock."""
        return settings._replace(deadline=self._end_time - time.time() + time.monotonic())

    def matrix(self, X: Matrix) -> TrainingMatrix:
        """Return the kernel matrix of some of the rows, with the least cache."""
        cache_bytes = memory_budget(self.model.cache_size, X.shape[0])[1]
        return self.plan.matrix(self.plan.layout.points(SERIAL, canonical(X)), cache_bytes)

    @contextlib.contextmanager
    def cached_matrix(self, X: Matrix, sizes: list[int]) -> Iterator[TrainingMatrix]:
        """Yield that matrix with as much cache as classes of those `sizes` may claim."""
        matrix = self.matrix(X)
        with extra_cache_bytes(self.model, matrix.exact, sizes) as extra:
            yield matrix._replace(cache_bytes=matrix.cache_bytes + extra)
