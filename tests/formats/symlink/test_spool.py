import gc
import random

from bridge.formats.spool import Spool


def test_all_comes_back_as_it_was_put_even_once_the_spool_is_let_go():
    rng, spool = random.Random(1), Spool(0)
    pieces = [rng.randbytes(rng.choice([0, 1, 7, 100, 5000])) for _ in range(100)]
    readers = [spool.put_on_disk(memoryview(piece)) for piece in pieces]
    del spool
    gc.collect()
    assert [read() for read in reversed(readers)] == pieces[::-1]
