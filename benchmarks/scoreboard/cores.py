"""What more cores buy: measured on those of this machine, and projected beyond."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import fastclf
from fastclf._base.threads import thread_count

from .. import generated
from ..cases import ADULT, COVTYPE, FASHION
from ..forks import companions
from ..measures import SETTLING_SECONDS, header, marked, mean_times, row, seconds
from ..scaling import project
from ..scaling.costs import Costs, measure_costs
from ..scaling.projection import Projection

_PROJECTED = 16, 64
_MOST_REPLAY_ERROR = 0.1
_SHORT, _LONG = 0.6, 4  # seconds. Jobs get nine rounds below these, five between, and three above.


class Fit(NamedTuple):
    model: str
    parameters: dict
    data: str
    load: Callable  # returns X and y, and then any rows to predict
    efficiency: float = 0.9  # the targets
    speed_up: float = 11

    @property
    def title(self):
        parameters = ", ".join(f"{name}={value}" for name, value in self.parameters.items())
        return f"`{self.model}({parameters})`, {self.data}"

    def run(self, data, n_jobs):
        model = getattr(fastclf, self.model)(n_jobs=n_jobs, **self.parameters)
        if hasattr(model, "random_state"):
            model.random_state = 0
        model.fit(*data[:2])
        if self.model == "KNeighborsClassifier":
            model.predict(data[2])


def _svc(data, load, **parameters):
    return Fit("SVC", {"C": 10} | parameters, data, load, speed_up=10)


_FASHION, _COVTYPE = ("Fashion-MNIST", FASHION.load), ("covtype", COVTYPE.load)
_TALL = "2,000,000 × 50", partial(generated.clusters, 2_000_000, 50)
_NETWORK = {"hidden_layer_sizes": (256,), "batch_size": 512, "max_iter": 5, "tol": None}
FITS = [
    _svc(*_FASHION),
    _svc("adult", ADULT.load),
    _svc(*_COVTYPE),
    Fit("LinearSVC", {"C": 0.1}, *_FASHION),
    Fit("LSSVC", {"C": 10, "n_centers": 4000}, *_FASHION),
    Fit("LinearDiscriminantAnalysis", {}, *_FASHION),
    Fit("QuadraticDiscriminantAnalysis", {"reg_param": 0.05}, *_FASHION),
    Fit("DecisionTreeClassifier", {}, *_FASHION),
    Fit("KNeighborsClassifier", {}, *_FASHION),
    Fit("KNeighborsClassifier", {}, *_COVTYPE),
    Fit("LinearSVC", {}, *_TALL),
    Fit("GaussianNB", {}, *_TALL),
    Fit("DecisionTreeClassifier", {}, *_TALL),
    Fit("MLPClassifier", _NETWORK, *_FASHION, efficiency=0.85, speed_up=8),
]
LARGE_SVCS = [
    *(
        _svc(f"{n_rows:,} rows of {name}", partial(make, n_rows), **parameters)
        for n_rows in (125_000, 500_000)
        for name, make, parameters in [
            ("clusters", generated.clusters, {}),
            ("jittered covtype", generated.jittered_covtype, {"gamma": 1}),
        ]
    ),
    _svc("300,000 shifted images", partial(generated.shifted_fashion, 5)),
]


def _thread_counts():
    """Two, four and so on, up to all cores."""
    n_cores = thread_count(None)
    return sorted({min(2**power, n_cores) for power in range(1, n_cores.bit_length() + 1)})


def _repeat(run, n_jobs):
    with threadpool_limits(1 if n_jobs == 1 else None, "blas"):
        return mean_times(partial(run, n_jobs), least_seconds=0.2)[0]


def _time(run, n_jobs):
    time.sleep(SETTLING_SECONDS)
    return _repeat(run, n_jobs)


class _Round(NamedTuple):
    """Every measure once, in this order. A ratio within a round cancels the machine's drift."""

    times: list  # on each of the `_thread_counts`
    beside_others: float  # on one thread
    replayed: Projection  # on all cores
    alone: float
    projected: Projection

    @property
    def independent(self):
        return self.alone / self.beside_others


def _rounds(run, costs):
    counts, first = _thread_counts(), seconds(run, None)
    with companions(partial(_repeat, run, 1), counts[-1] - 1) as others:
        for _ in range(9 if first < _SHORT else 5 if first < _LONG else 3):
            times = [_time(run, count) for count in counts]
            with others():
                beside_others = _time(run, 1)
            replayed, alone = project(partial(run, None), counts[-1], costs), _time(run, 1)
            projected = project(partial(run, None), _PROJECTED[0], costs)
            yield _Round(times, beside_others, replayed, alone, projected)


def _cells(fit, costs):
    run, counts = partial(fit.run, fit.load()), _thread_counts()
    rounds = list(_rounds(run, costs))
    alone = median(own.alone for own in rounds)
    yield f"{alone:.3g} s"
    speed_ups = np.median([np.divide(own.alone, own.times) for own in rounds], axis=0)
    yield from (f"{own:.2f}×" for own in speed_ups)

    raw, independent = speed_ups[-1] / counts[-1], min(1, median(own.independent for own in rounds))
    efficiency = f"{raw / independent:.0%} ({fit.efficiency:.0%})"
    is_miss = counts[-1] == 2 and round(raw / independent, 2) < fit.efficiency
    yield f"{raw:.0%} / {independent:.0%} = {marked(efficiency, is_miss=is_miss)}"

    errors = [own.replayed.seconds / own.independent / own.times[-1] - 1 for own in rounds]
    error = f"{median(errors):+.0%} ({min(errors):+.0%} to {max(errors):+.0%})"
    yield marked(error, is_miss=abs(round(median(errors), 2)) > _MOST_REPLAY_ERROR)

    yield f"{median(own.projected.serial_share for own in rounds):.1%}"
    speed_up = round(median(own.alone / own.projected.seconds for own in rounds), 1)
    yield marked(f"{speed_up}× ({fit.speed_up}×)", is_miss=speed_up < fit.speed_up)
    most = (project(partial(run, None), _PROJECTED[1], costs) for _ in rounds[::3])
    yield f"{alone / median(own.seconds for own in most):.1f}×"
    print(fit.title, rounds[-1].projected, sep="\n", flush=True)


def table(fits=FITS):
    if thread_count(None) < 2:
        raise SystemExit("Scaling can't be measured on one core. The page is unchanged.")
    costs, counts = measure_costs(), _thread_counts()
    yield (
        f"Here {costs}.\n**The last two columns are [projections](measuring.md#more-cores), not "
        f"measurements**, for memory that gives {Costs().bandwidth / 1e9:.0f} GB/s.\n"
        "The efficiency is that of one fit on all cores, over that of a separate fit on each.\n"
        "Figures are medians of 3 to 9 rounds, and the replay's error has their range. "
        "k-NN includes its queries.\n"
    )
    yield header(
        "Fit",
        "One thread",
        *(f"On {count}" for count in counts),
        "Efficiency",
        f"Replay's error on {counts[-1]} ({_MOST_REPLAY_ERROR:.0%})",
        "Serial",
        *(f"Projected on {count}" for count in _PROJECTED),
    )
    for fit in fits:
        line = row(fit.title, *_cells(fit, costs))
        print(line, flush=True)
        yield line
