"""Any life of a table keeps the promises in `harness/life/promises.py`. `make fuzz` runs 1,000 lives."""

import pytest

from harness.life.machine import STEPS, Search, shorten
from harness.properties import tries


def test_any_life_keeps_every_promise():
    count = tries(24)
    search = Search(count).run()
    if search.failures:
        pytest.fail(str(shorten(search.failures[0], seconds=10)), pytrace=False)
    assert search.lengths[STEPS] == count
