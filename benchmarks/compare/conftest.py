"""Options of the comparison, and its closing table of ratios."""

import pytest

from .ledger import Ledger, machine

_LEDGER = Ledger()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="one round on small generated data")


@pytest.fixture
def ledger():
    return _LEDGER


def pytest_benchmark_update_machine_info(machine_info):
    machine_info["fastclf"] = machine()


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("their time over ours, best of each; the target in brackets")
    for line in machine(), *_LEDGER.table():
        terminalreporter.line(line)
