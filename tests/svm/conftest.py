import pytest

from fastclf.svm._exact import large_pairs


@pytest.fixture
def early_tile(monkeypatch):
    """Send a handful of queries through the tile, which a small model saves for hundreds."""
    monkeypatch.setattr("fastclf.svm._exact.decision._TILE_SETUP", 0)


@pytest.fixture(params=["default", "tile"])
def each_decision_route(request):
    """Decide on some dozens of queries by either route."""
    if request.param == "tile":
        request.getfixturevalue("early_tile")


@pytest.fixture
def no_batches(monkeypatch):
    """Send even small pairs through the solver and its cache."""
    monkeypatch.setattr("fastclf.svm._exact.small_pairs._SMALL_CLASS", 0)


@pytest.fixture(params=["batches", "solver"])
def each_route(request):
    """Solve small pairs by either route."""
    if request.param == "solver":
        request.getfixturevalue("no_batches")


@pytest.fixture
def by_solver(monkeypatch):
    """The pairs that are solved one by one."""
    solve, pairs = large_pairs.PairSolver.solve_pair, []
    monkeypatch.setattr(
        large_pairs.PairSolver, "solve_pair", lambda *a: pairs.append(set(a[3:])) or solve(*a)
    )
    return pairs
