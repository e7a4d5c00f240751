"""The exact `SVC` and `NuSVC` on a cluster, by the solver of `fastclf.svm._exact`.

The rows stay on the workers. The client keeps a few numbers for each: its class, cost, norm,
coefficients and gradient. So no task has a state, and Dask may repeat any of them.

fit        the set-up, and the choice between the two routes
survey     its first pass
job        what all tasks share
rows       the rows on the workers, picked by their numbers
order      which keeps those numbers right, though a shuffle is repeated
pairs      one route: a task solves whole pairs of classes
rounds     the other: all workers share one pair, a working set at a time
selection  the working set of such a round
steps      what the workers do in it
"""

from .fit import fit_svc

__all__ = ["fit_svc"]
