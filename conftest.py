import gc
import os
from pathlib import Path

import nbformat
import pytest
from nbval.plugin import IPyNbCell

# The tests compile many small JAX functions, and run each only briefly.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if a test is skipped")
    parser.addoption("--firefox", metavar="PROGRAM", help="run browser tests in it, not Chromium")
    parser.addoption(
        "--save-notebooks",
        metavar="DIRECTORY",
        type=Path,
        help="write each notebook that nbval executes there, with its outputs",
    )


def pytest_collection_finish():
    gc.freeze()  # or each full collection would traverse all that PyTorch and JAX have imported


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    output_directory = item.config.getoption("--save-notebooks")
    if output_directory and isinstance(item, IPyNbCell):
        item.cell.outputs = item.test_outputs
        item.cell.execution_count = item.cell_num + 1
        code_cells = [cell for cell in item.parent.nb.cells if cell.cell_type == "code"]
        if item.cell is code_cells[-1]:
            output_directory.mkdir(parents=True, exist_ok=True)
            nbformat.write(item.parent.nb, output_directory / item.path.name)
    return result


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):  # xdist's controller receives every report
        return
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        reporter.line("\nA test was skipped, and --no-skips forbids that.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
