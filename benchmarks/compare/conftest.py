"""Options of the comparison, and its closing table of ratios."""

import pytest

from ..machine import description
from .results import RESULTS


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="one round on small generated data")
    parser.addoption("--cases", help="only these, with commas between")
    parser.addoption("--against", help="only this contender beside ours")
    parser.addoption("--end-slow-peers", action="store_true", help="once they are well behind")


@pytest.fixture
def results():
    return RESULTS


def pytest_benchmark_update_machine_info(machine_info):
    machine_info["fastclf"] = description()


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("their time over ours, best of each; the target in brackets")
    for line in description(), *RESULTS.table():
        terminalreporter.line(line)
