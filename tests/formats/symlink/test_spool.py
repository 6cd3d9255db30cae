import os
import random

from bridge.formats.symlink.spool import Spool


def test_all_comes_back_as_it_was_put_while_places_are_reused():
    rng, spool = random.Random(1), Spool(0)
    kept, waiting, most_at_once = [], [], 0
    for _ in range(500):
        data, once = rng.randbytes(rng.choice([0, 1, 7, 100, 5000])), rng.random() < 0.8
        (waiting if once else kept).append((data, spool.put_on_disk(memoryview(data), read_once=once)))
        most_at_once = max(most_at_once, sum(len(data) for data, _ in kept + waiting))
        while waiting and rng.random() < 0.45:
            data, read = waiting.pop(rng.randrange(len(waiting)))
            assert read() == data
    assert all(read() == data for data, read in kept + kept + waiting)
    assert os.fstat(spool._descriptor).st_size == most_at_once
