"""What more cores buy: measured on those of this machine, and projected beyond."""

import contextlib
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from threadpoolctl import threadpool_limits

import fastclf
from fastclf._base.threads import thread_count

from .. import generated
from ..cases import ADULT, COVTYPE, FASHION
from ..forks import repeating
from ..measures import best_times, header, marked, row, seconds
from ..scaling import project
from ..scaling.costs import Costs, measure_costs

_PROJECTED = 16, 64
_MOST_REPLAY_ERROR = 0.1
_SHORT, _LONG = 0.5, 10  # seconds. Jobs get five rounds below these, two between, and one above.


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


def _drain(pipe):
    with contextlib.suppress(EOFError, OSError):
        while True:
            pipe.recv()


def _time(job):
    return best_times(job, n_rounds=1, least_seconds=0.2)[0]


def _round(run, costs):
    """Take every measure once, so that the machine's drift meets them all alike."""
    counts = _thread_counts()
    with threadpool_limits(1, "blas"):
        times = {"alone": _time(partial(run, 1))}
        with contextlib.ExitStack() as others:
            for _ in range(counts[-1] - 1):
                pipe = others.enter_context(repeating(partial(run, 1)))
                threading.Thread(target=_drain, args=[pipe], daemon=True).start()
            times["beside others"] = _time(partial(run, 1))
    times |= {count: _time(partial(run, count)) for count in counts}
    return times, {n: project(partial(run, None), n, costs) for n in {counts[-1], *_PROJECTED}}


def _cells(fit, costs):
    run, counts = partial(fit.run, fit.load()), _thread_counts()
    first = seconds(run, None)
    rounds = [_round(run, costs) for _ in range(5 if first < _SHORT else 1 + (first < _LONG))]
    times = {key: min(own[key] for own, _ in rounds) for key in rounds[0][0]}
    projections = {
        n: min((own[n] for _, own in rounds), key=lambda own: own.seconds) for n in rounds[0][1]
    }
    alone, n_cores = times["alone"], counts[-1]
    raw, independent = alone / (n_cores * times[n_cores]), min(1, alone / times["beside others"])
    yield f"{alone:.3g} s"
    yield from (f"{alone / times[count]:.2f}×" for count in counts)
    efficiency = f"{raw / independent:.0%} ({fit.efficiency:.0%})"
    is_miss = n_cores == 2 and round(raw / independent, 2) < fit.efficiency
    yield f"{raw:.0%} / {independent:.0%} = {marked(efficiency, is_miss=is_miss)}"
    error = projections[n_cores].seconds / independent / times[n_cores] - 1
    yield marked(f"{error:+.0%}", is_miss=abs(round(error, 2)) > _MOST_REPLAY_ERROR)
    few, many = (projections[n] for n in _PROJECTED)
    yield f"{few.serial_share:.1%}"
    speed_up = f"{alone / few.seconds:.1f}× ({fit.speed_up}×)"
    yield marked(speed_up, is_miss=alone < fit.speed_up * few.seconds)
    yield f"{alone / many.seconds:.1f}×"
    print(fit.title, few, sep="\n", flush=True)


def table(fits=FITS):
    if thread_count(None) < 2:
        raise SystemExit("Scaling can't be measured on one core. The page is unchanged.")
    costs, counts = measure_costs(), _thread_counts()
    yield (
        f"Here {costs}.\n**The last two columns are [projections](measuring.md#more-cores), not "
        f"measurements**, for memory that gives {Costs().bandwidth / 1e9:.0f} GB/s.\n"
        "The efficiency is that of one fit on all cores, over that of a separate fit on each.\n"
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
        yield row(fit.title, *_cells(fit, costs))
