import pkgutil
from dataclasses import replace

import joblib
import numpy as np
import pytest

from benchmarks import __main__ as scoreboard
from benchmarks import regressions
from benchmarks.cases import BY_NAME
from benchmarks.compare import results
from benchmarks.datasets import Data
from benchmarks.scoreboard import search, shapes, special_paths, summary
from benchmarks.scoreboard.page import with_section
from benchmarks.searches import SEARCHES


def test_a_section_replaces_its_own_and_keeps_the_others_in_order():
    page, titles = "# Title\n\nOpening.\n\n## A\n\nold\n\n## C\n\n| kept |\n", ["A", "B", "C"]
    page = with_section(with_section(page, "B", ["b"], titles), "A", ["new", "lines"], titles)
    assert page == "# Title\n\nOpening.\n\n## A\n\nnew\nlines\n\n## B\n\nb\n\n## C\n\n| kept |\n"


def test_the_summary_has_each_familys_range_and_bold_rows():
    rows = [
        "| a | fit | 1 s | **2.56× intelex (4×), missed** | 16.1× |",
        "| a | predict | 2e-05 s | **0.8× torch, a loss** | **0.9×, a loss** |",
        "| b | fit_predict | 1 s | 12.3× faiss | - |",
        "| c | fit | 1 s | 1.02× our float32 | - |",
    ]
    page = "# Title\n\n## Some nets\n\nOn a Xeon.\n" + "\n".join(rows)
    first, *_, last = summary.lines(page)
    assert first == "On a Xeon."
    assert last == "| [Some nets](#some-nets) | 2.56× to 12.3× | 0.8× | **1** | **1** |"
    assert "several machines" in next(summary.lines(f"{page}\n\n## B\n\nOn an EPYC.\n"))


@pytest.mark.parametrize("path", special_paths.PATHS, ids=lambda path: path[0])
def test_a_special_path_names_a_setting_that_is_there_to_change(path):
    *_, setting, value = path
    assert pkgutil.resolve_name(f"fastclf.{setting}") != value


@pytest.mark.parametrize("name", shapes.MODELS)
def test_the_shapes_give_both_libraries_the_same_settings(name):
    ours, theirs, *_ = (own.get_params() for own in shapes.contenders(name))
    assert ours.get("random_state") == theirs.get("random_state") or "random_state" not in theirs


def test_a_round_runs_for_all_contenders_or_for_none(monkeypatch):
    found, case, clock = results.Results(), BY_NAME["knn-fashion"], [0]
    monkeypatch.setattr(results.time, "monotonic", lambda: clock[0])
    for clock[0], seed, runs in (5, 0, True), (20, 1, True), (99, 1, True), (99, 2, False):
        assert found.may_begin(case, seed) == runs
    for clock[0], seed in (0, 0), (99, 1):
        assert found.may_begin(BY_NAME["forest-covtype"], seed)


def test_a_slow_peer_is_ended_only_behind_another_and_the_page_says_so():
    found, case = results.Results(), BY_NAME["svc-adult"]
    assert found.patience(case) == np.inf
    found.record(case, "fit", "intelex", 4)
    assert found.patience(case) == 6
    assert found.absent_peers([case]) == ["sklearn"]
    found.ended.add((case.name, "sklearn"))
    assert found.is_far_behind(case, "sklearn")
    assert not found.is_far_behind(BY_NAME["svc-covtype"], "sklearn")
    assert not found.absent_peers([case])
    [line] = found.ended_peers([case, BY_NAME["svc-covtype"]])
    assert line.endswith("sklearn was ended at 1.5 times the fastest peer's fit on svc-adult.")


def test_a_section_that_fails_keeps_no_other_from_running(monkeypatch):
    def run(name, searches):
        ran.append(name)
        if name == "svc":
            raise SystemExit("Our answers were worse.")

    ran = []
    monkeypatch.setattr(scoreboard, "_run", run)
    monkeypatch.setattr(scoreboard, "_in_new_process", lambda *_: [])
    monkeypatch.setattr(scoreboard.os, "environ", {})
    monkeypatch.setattr("sys.argv", ["benchmarks", "svc", "tree"])
    with pytest.raises(SystemExit, match=r"stay as they were: svc\."):
        scoreboard.main()
    assert ran == ["svc", "tree"]


@pytest.mark.parametrize(("n_slow_turns", "is_slower"), [(0, False), (8, False), (12, True)])
def test_only_a_slowdown_that_stays_is_a_regression(n_slow_turns, is_slower):
    times = iter([[1, 2]] * n_slow_turns + [[1, 1.1]] * 12)
    _, found = regressions.compare([lambda: [1, 1], lambda: next(times)], 1.2)
    assert found.tolist() == [False, is_slower]
    assert regressions.compare([lambda: None, lambda: [1, 1]], 1.2) is None


def test_each_search_is_stored_at_once_and_keeps_all_else(tmp_path, monkeypatch):
    def run(machine, *cases):
        def measure(variables, function, case):
            if case.name == "ridge-fashion":
                raise KeyboardInterrupt
            return f"| {case.name} | {machine} |"

        monkeypatch.setattr(scoreboard, "_in_new_process", measure)
        scoreboard._write_searches(cases)

    # Other sections have rows of the same names.
    before = "# Title\n\n## SVC\n\nOn a Xeon.\n\n| svc-letter | fit |\n"
    after = "\n## More cores\n\nOn a Xeon.\n"
    monkeypatch.setattr(scoreboard, "STUDIES_PAGE", page := tmp_path / "page.md")
    page.write_text(before + after)
    run("old", "knn-fashion", "svc-adult")
    with pytest.raises(KeyboardInterrupt):
        run("new", "svc-adult", "svc-fashion", "ridge-fashion")
    rows = "| svc-fashion | new |", "| svc-adult | new |", "| knn-fashion | old |"
    section = "\n".join(["\n## Grid searches\n", *search.opening(), *rows, ""])
    assert page.read_text(encoding="utf-8") == before + section + after


@pytest.mark.parametrize("score", [0.797, 0.803, np.nan])
def test_a_search_with_another_score_has_no_result(score):
    def results(*scores):
        return {"mean_test_score": np.array(scores), "params": [{"C": 1}, {"C": 2}]}

    gap = search.checked_gap("case", results(0.9, 0.801), results(0.9, 0.8))
    assert gap == pytest.approx(0.001)
    with pytest.raises(SystemExit, match="'C': 2"):
        search.checked_gap("case", results(0.9, score), results(0.9, 0.8))


@pytest.mark.parametrize("case", SEARCHES.values(), ids=SEARCHES)
def test_both_searches_have_the_same_valid_candidates(case):
    X = case.data.stand_in(60).load().X
    ours, plain = case.ours(X), case.plain(X, 1)
    assert (ours.cv, ours.refit) == (plain.cv, plain.refit)
    np.testing.assert_equal(ours.param_grid, plain.param_grid)
    assert all(own.param_grid.keys() <= own.estimator.get_params().keys() for own in (ours, plain))


def test_a_searchs_ratio_is_to_the_faster_plain_one_at_its_best(monkeypatch):
    times = iter([2, 9, 8, 1, 7, 12])  # which add up to too much for a third round
    monkeypatch.setattr(search, "_timed", lambda own, X, y: own.fit(X, y) and next(times))
    case = replace(
        SEARCHES["knn-fashion"], data=Data(None, 100, 8, 2), grid={"n_neighbors": [1, 3]}
    )
    with joblib.parallel_config("threading"):
        cells = search.row_of(case).split(" | ")
    assert cells[1:7] == ["10", "1 s", "7 s", "8 s", "**7.0× (20×), missed**", "0.0000"]
    assert cells[8] == "2"
