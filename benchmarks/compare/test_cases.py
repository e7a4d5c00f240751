"""Every contender on every case. They take turns, round by round, so noise falls on all alike."""

import functools

import pytest

from ..cases import CASES, OURS, SERIAL
from ..datasets import UnavailableError

N_ROUNDS = 3
QUICK_ROWS = 1000
WARM_UP_ROWS = 600

pytestmark = pytest.mark.filterwarnings("ignore")  # the peers'

_load = functools.lru_cache(maxsize=1)(lambda data: data.load())
_fitted = {}  # the model of the last fit, for the prediction that follows it


def pytest_generate_tests(metafunc):
    rounds = range(1 if metafunc.config.getoption("quick") else N_ROUNDS)
    turns = [
        pytest.param(case, contender, phase, id=f"{case.name}-{contender}-{phase}-{number}")
        for case in CASES
        for number in rounds
        for contender in case.contenders
        for phase in case.targets
    ]
    metafunc.parametrize(("case", "contender", "phase"), turns)


def test_speed(benchmark, ledger, pytestconfig, case, contender, phase):
    is_quick = pytestconfig.getoption("quick")
    if ledger.is_out_of_the_race(case, contender):
        pytest.skip("far behind after one round")
    try:
        model = case.make(contender)
        X, y, X_test, y_test = _load(case.data.stand_in(QUICK_ROWS) if is_quick else case.data)
    except (ImportError, UnavailableError) as reason:
        pytest.skip(str(reason))

    benchmark.group = f"{case.name} {phase}"
    if phase == "fit":
        some = slice(None, None, max(1, len(y) // WARM_UP_ROWS))
        case.make(contender).fit(X[some], y[some]).predict(X_test[:WARM_UP_ROWS])
        _fitted.clear()
        _fitted[case.name, contender] = benchmark.pedantic(model.fit, (X, y))
    else:
        model = _fitted.get((case.name, contender)) or model.fit(X, y)
        accuracy = (benchmark.pedantic(model.predict, (X_test,)) == y_test).mean()
        accuracies = ledger.accuracies[case.name]
        accuracies[contender] = benchmark.extra_info["accuracy"] = accuracy
        # A faster wrong answer is no result. The quick pass has so few rows that one may count.
        margin = case.margin + (2 / len(y_test) if is_quick else 0)
        assert accuracies.get(OURS, accuracy) >= accuracy - (0 if contender == SERIAL else margin)
    ledger.record(case, phase, contender, benchmark.stats.stats.min)
