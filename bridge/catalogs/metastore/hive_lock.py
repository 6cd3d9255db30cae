"""Take the lock that Iceberg's writers take on a table in the Hive metastore."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bridge.config.parsers import Name
from bridge.errors import CatalogError, extra
from bridge.threads import READ_TIMEOUT

with extra("hive"):
    from pymetastore.hive_metastore import ttypes
    from thrift.Thrift import TApplicationException

logger = logging.getLogger(__name__)

_USER = "delta-bridge"


@contextmanager
def table_lock(client: Any, name: Name) -> Iterator[None]:
    """Hold the lock that Iceberg's writers take on a table. A metastore with no transaction tables gives no lock."""
    component = ttypes.LockComponent(
        ttypes.LockType.EXCLUSIVE,
        ttypes.LockLevel.TABLE,
        name.database,
        name.table,
        operationType=ttypes.DataOperationType.NO_TXN,
    )
    try:
        lock = client.lock(ttypes.LockRequest([component], user=_USER, hostname=os.uname().nodename))
    except TApplicationException as error:
        logger.debug("The metastore gives no lock on %s: %s", name, error)
        yield
        return
    try:
        if lock.state != ttypes.LockState.ACQUIRED:
            _wait(client, name, lock.lockid)
        yield
    finally:
        client.unlock(ttypes.UnlockRequest(lock.lockid))


def _wait(client: Any, name: Name, number: int) -> None:
    # We hold the output's lease, so an earlier lock under our user name was left by a run that died.
    for other in client.show_locks(ttypes.ShowLocksRequest(name.database, name.table)).locks or ():
        is_left_over = other.user == _USER and (other.dbname, other.tablename) == name.parts and other.lockid < number
        if is_left_over:
            client.unlock(ttypes.UnlockRequest(other.lockid))
    deadline = time.monotonic() + 2 * READ_TIMEOUT
    while client.check_lock(ttypes.CheckLockRequest(number)).state != ttypes.LockState.ACQUIRED:
        if time.monotonic() > deadline:
            raise CatalogError(f"Someone holds a lock on {name} in the metastore.", "SHOW LOCKS in Hive says who.")
        time.sleep(0.2)
