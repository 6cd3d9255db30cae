"""Declare the table options for type checkers, which cannot read them from `Options`. A test keeps the two in step."""

import os
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Any, TypedDict


class Keywords(TypedDict, total=False):
    """Python callers give the table options as these keywords. None means "not given"."""

    output: str | os.PathLike[str] | None
    format: str | None
    read_as: str | None
    engine: str | Sequence[str] | None
    name: str | None
    catalog: str | None
    catalog_id: str | None
    adopt: bool | None
    skip_column: str | Sequence[str] | None
    rewrite: bool | None
    scheduler: str | None
    view: bool | None
    view_catalog: str | None
    atomic: bool | None
    grace: str | float | timedelta | None
    retain: str | float | timedelta | None
    max_snapshots: int | str | None
    statistics: str | None
    version: int | None
    timestamp: str | date | None
    iam_role: str | None
    storage_integration: str | None
    external_volume: str | None
    volume_url: str | None
    catalog_integration: str | None
    templates: str | os.PathLike[str] | None
    storage_options: Mapping[str, Any] | None
    output_storage_options: Mapping[str, Any] | None
    catalog_options: Mapping[str, Any] | None
