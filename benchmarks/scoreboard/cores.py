"""What more cores buy: measured on those of this machine, and projected beyond."""

import math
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
from ..forks import companions, side_by_side
from ..measures import SETTLING_SECONDS, header, marked, mean_times, row, seconds
from ..scaling import project
from ..scaling.costs import Costs, measure_costs
from ..scaling.projection import Projection

_PROJECTED = 16, 64
_MOST_REPLAY_ERROR = 0.1
# By a fit's seconds on all cores: its rounds, and whether its measures on one thread run at once.
_ROUNDS = (0.6, 9, False), (2, 5, False), (20, 3, True), (math.inf, 1, True)
_WARM_UP_ROWS = 50_000  # at most. Half as many load all the kernels.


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
    """Every measure once. A ratio within a round cancels the machine's drift."""

    times: list  # on each of the `_thread_counts`
    alone: float  # on one thread
    beside_others: float
    replayed: Projection  # on all cores
    projected: list  # on each of `_PROJECTED`

    @property
    def independent(self):
        return self.alone / self.beside_others


def _rounds_in_turn(run, records, n_rounds):
    counts = _thread_counts()
    with companions(partial(_repeat, run, 1), counts[-1] - 1) as others:
        for _ in range(n_rounds):
            times = [_time(run, count) for count in counts]
            with others():
                beside_others = _time(run, 1)
            replayed, alone = records[0](), _time(run, 1)
            yield _Round(times, alone, beside_others, replayed, [own() for own in records[1:]])


def _rounds_at_once(run, records, n_rounds):
    """To save time, the records are the separate fits that keep the other cores busy."""
    counts, jobs = _thread_counts(), [partial(_repeat, run, 1), *records]
    jobs += jobs[:1] * (-len(jobs) % counts[-1])
    for _ in range(n_rounds):
        times, alone, results = [_time(run, count) for count in counts], _time(run, 1), []
        for start in range(0, len(jobs), counts[-1]):
            results += side_by_side(*jobs[start : start + counts[-1]])
        replayed, *projected = (
            own.scaled(alone / results[0]) for own in results[1 : 1 + len(records)]
        )
        yield _Round(times, alone, results[0], replayed, projected)


def _rounds(fit, costs):
    data = fit.load()
    run, step = partial(fit.run, data), 1 + len(data[0]) // _WARM_UP_ROWS
    fit.run([own[::step].copy() for own in data], None)
    first = math.inf if fit in LARGE_SVCS else seconds(run, None)
    counts = _thread_counts()[-1], *_PROJECTED
    records = [partial(project, partial(run, None), count, costs) for count in counts]
    _, n_rounds, is_at_once = next(own for own in _ROUNDS if first <= own[0])
    return list((_rounds_at_once if is_at_once else _rounds_in_turn)(run, records, n_rounds))


def _cells(fit, costs):
    rounds, counts = _rounds(fit, costs), _thread_counts()
    alone = median(own.alone for own in rounds)
    yield f"{alone:.3g} s"
    speed_ups = np.median([np.divide(own.alone, own.times) for own in rounds], axis=0)
    yield from (f"{own:.2f}×" for own in speed_ups)

    raw, independent = speed_ups[-1] / counts[-1], min(1, median(own.independent for own in rounds))
    efficiency = f"{raw / independent:.0%} ({fit.efficiency:.0%})"
    is_miss = counts[-1] == 2 and round(raw / independent, 2) < fit.efficiency
    yield f"{raw:.0%} / {independent:.0%} = {marked(efficiency, is_miss=is_miss)}"

    errors = [own.replayed.seconds / own.independent / own.times[-1] - 1 for own in rounds]
    extremes = f" ({min(errors):+.0%} to {max(errors):+.0%})" * (len(errors) > 1)
    is_miss = abs(round(median(errors), 2)) > _MOST_REPLAY_ERROR
    yield marked(f"{median(errors):+.0%}{extremes}", is_miss=is_miss)

    yield f"{median(own.projected[0].serial_share for own in rounds):.1%}"
    ratios = [[own.alone / projected.seconds for projected in own.projected] for own in rounds]
    speed_up, *further = np.median(ratios, axis=0).round(1)
    yield marked(f"{speed_up}× ({fit.speed_up}×)", is_miss=speed_up < fit.speed_up)
    yield from (f"{own}×" for own in further)
    print(fit.title, rounds[-1].projected[0], sep="\n", flush=True)


def table(fits=FITS):
    if thread_count(None) < 2:
        raise SystemExit("Scaling can't be measured on one core. The page is unchanged.")
    costs, counts = measure_costs(), _thread_counts()
    yield (
        f"Here {costs}.\n**The last two columns are [projections](measuring.md#more-cores), not "
        f"measurements**, for memory that gives {Costs().bandwidth / 1e9:.0f} GB/s.\n"
        "The efficiency is that of one fit on all cores, over that of a separate fit on each.\n"
        "Figures are medians of up to 9 rounds, and the replay's error has their range.\n"
        "The longest fits run once. k-NN includes its queries.\n"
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
