"""This pytest plugin shares the tests among the workers so that two cores stay busy until the end."""

import os

import pyarrow
import pytest

_FIRST_TEST = pytest.StashKey()


def pytest_configure(config):
    config.addinivalue_line("markers", "waits: spends its time waiting for a lease or a timeout, and uses little CPU")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "moto" in item.fixturenames:
            item.add_marker("aws")
        if _needs_an_engine(item):
            item.add_marker(pytest.mark.xdist_group("engines"))
        elif "spark" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("spark"))
        elif item.get_closest_marker("waits"):
            item.add_marker(pytest.mark.xdist_group("waits"))
        elif {"azurite", "minio"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("stores"))
    # Long tests go first, so that no worker is left alone with one. Presto starts late, since it burns CPU when idle.
    items.sort(key=lambda item: (item.nodeid.startswith("tests/"), "presto" in item.fixturenames))


def _needs_an_engine(item):
    return bool({"trino", "presto", "metastore_port"} & set(item.fixturenames))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    worker = getattr(item.config, "workerinput", None)
    if worker and item.session.stash.setdefault(_FIRST_TEST, item) is item:
        _share_the_cores(item, int(worker["workerid"].removeprefix("gw")), worker["workercount"])


def _share_the_cores(first_test, number, workers):
    if any(map(_needs_an_engine, first_test.session.items)):
        # The engines' group is the largest, so one worker starts with it. The run cannot end before that group does.
        if not _needs_an_engine(first_test):
            os.nice(5)
    elif hasattr(os, "sched_setaffinity"):
        # Our tables are tiny, so threads on a core that another worker is using cost more than they save.
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[number::workers] or cores)
        pyarrow.set_cpu_count(len(os.sched_getaffinity(0)))
