"""A comparison that did not run has shown nothing, so here a skip fails. The one excuse is a model
that cannot be downloaded, and the run lists those at its end."""

import os

import pytest
from downloads import EXCUSE

# The tests already run on every core. PyTorch and NumPy read these when they are imported.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")


def forbid_skip(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(EXCUSE):
            report.outcome = "failed"
            report.longrepr = f"{reason}\nOnly a model that cannot be downloaded may skip a case."
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip((yield))


def pytest_terminal_summary(terminalreporter):
    if skipped := terminalreporter.stats.get("skipped"):
        terminalreporter.section("not compared", yellow=True)
        for report in skipped:
            reason = report.longrepr[2].removeprefix("Skipped: ")
            terminalreporter.line(f"{report.nodeid}: {reason}")
