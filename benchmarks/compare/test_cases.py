"""Every contender on every case. They take turns, round by round, so noise falls on all alike."""

import math
from functools import lru_cache, partial

import numpy as np
import pytest
from numba.core.event import install_recorder

from ..case import ONE_ROW, OURS, SERIAL
from ..cases import BY_NAME, CASES
from ..datasets import UnavailableError
from ..forks import ends_within
from ..machine import measure_limits
from ..measures import best_of_repeats, peak_megabytes, seconds, settle
from ..work import need

QUICK_ROWS = 1000
WARM_UP_QUERIES = 1500  # enough for the routes that large batches take

pytestmark = pytest.mark.filterwarnings("ignore")  # the peers'

_load = lru_cache(maxsize=2)(lambda data: data.load())
_fitted = {}  # the model of the last fit, for the phase that follows it


def pytest_generate_tests(metafunc):
    option = metafunc.config.getoption
    cases = [BY_NAME[name] for name in option("cases").split(",")] if option("cases") else CASES
    if metafunc.function is test_quality:
        metafunc.parametrize("case", cases, ids=lambda case: case.name)
        return
    turns = [
        pytest.param(case, contender, phase, seed, id=f"{case.name}-{contender}-{phase}-{seed}")
        for case in cases
        for seed in range(1 if option("quick") else case.n_rounds)
        for contender in case.contenders
        for phase in case.targets
        if contender == OURS or option("against") in (None, contender)
    ]
    metafunc.parametrize(("case", "contender", "phase", "seed"), turns)


@pytest.fixture
def timed(benchmark, results, pytestconfig, case, contender, phase):
    """A function that records a job's best time, and returns its result."""

    def run(job, *arguments):
        benchmark.group = f"{case.name} {phase}"
        with install_recorder("numba:compile") as compilations:
            result = benchmark.pedantic(job, arguments)
        best = benchmark.stats.stats.min
        if not pytestconfig.getoption("quick"):
            if compilations.buffer:  # of routes that the small warm-up didn't take
                best = seconds(job, *arguments)
            best = best_of_repeats(partial(job, *arguments), best)
        results.record(case, phase, contender, best)
        return result

    return run


def test_speed(benchmark, timed, results, pytestconfig, case, contender, phase, seed):
    if not results.may_begin(case, seed):
        pytest.skip("the case has taken long")
    if results.is_far_behind(case, contender) or (seed and contender in case.bystanders):
        pytest.skip("far behind after one round")
    is_quick = pytestconfig.getoption("quick")
    try:
        model, data = case.make(contender, seed), case.data_for(contender)
        X, y, X_test, y_test = _load(
            data.stand_in(max(QUICK_ROWS, case.warm_up_rows)) if is_quick else data
        )
    except (ImportError, UnavailableError) as reason:
        pytest.skip(str(reason))

    is_first = phase == next(iter(case.targets))
    if contender == OURS and ((is_first and not seed) or not results.limits):
        settle()
        results.record_limits(measure_limits())
    may_end = contender in case.slow_peers and pytestconfig.getoption("end_slow_peers")
    patience = results.patience(case) if may_end and is_first and not seed else math.inf
    if patience < math.inf and not ends_within(partial(model.fit, X, y), patience):
        results.ended.add((case.name, contender))
        pytest.skip("ended, well behind the fastest peer")
    if is_first and not is_quick:
        settle()
    if phase == "fit":
        if not seed:
            some = slice(None, None, max(1, len(y) // case.warm_up_rows))
            case.use(case.make(contender).fit(X[some], y[some]), X_test[:WARM_UP_QUERIES])
        _fitted.clear()
        _fitted[case.name, contender] = timed(model.fit, X, y)
    elif phase == ONE_ROW:
        model, X_test = _fitted.get((case.name, contender)) or model.fit(X, y), X_test[:1]
        case.use(model, X_test)  # a peer's first call may take longer than all the repeats
        timed(case.use, model, X_test)
    else:
        model = _fitted.get((case.name, contender)) or model.fit(X, y)
        if is_first and not seed:
            case.use(model, X_test[:WARM_UP_QUERIES])
        error = case.error(timed(case.use, model, X_test), y_test)
        if case.objective:  # last, since it leaves BLAS's threads spinning
            results.objectives[case.name][contender] = case.objective(model, X, y)
        if error is not None:
            results.errors[case.name][contender].append(error)
            benchmark.extra_info["error"] = error
    if contender == OURS and not seed:
        fit, use = partial(case.make(OURS).fit, X, y), partial(case.use, model, X_test)
        results.costs[case.name, phase] = (
            peak_megabytes(fit if phase == "fit" else use),
            need(case, phase, model, X, y, X_test),
        )


def test_quality(results, pytestconfig, case):
    """A faster wrong answer is no result."""
    errors = {name: np.mean(rounds) for name, rounds in results.errors[case.name].items()}
    if OURS not in errors:
        pytest.skip("not run, or has no error")
    assert errors[OURS] == errors.get(SERIAL, errors[OURS])
    # The quick pass has so few rows, and steps, that chance counts for more.
    margin = case.margin * 10 + 0.01 if pytestconfig.getoption("quick") else case.margin
    assert errors[OURS] <= errors.get(case.baseline, min(errors.values())) + margin, errors
    if objectives := results.objectives[case.name]:
        assert objectives[OURS] <= min(objectives.values()) * (1 + 1e-4), objectives
