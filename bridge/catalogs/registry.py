"""Open a catalog by the scheme of its address. Each catalog's module is imported only when it is used."""

from collections.abc import Callable

from bridge.catalogs.catalog import Catalog
from bridge.catalogs.metastore.catalog import MetastoreCatalog
from bridge.config.options import Options


def aws_settings_of(options: Options) -> dict[str, str]:
    """Return the settings for Glue, Athena and Redshift: the catalog's own, or else the store's if it may be S3."""
    from bridge.storage.aws import aws_settings, catalog_settings

    if options.catalog_options is not None:
        return catalog_settings(options.catalog_options)
    stores = [options.table]
    if options.output_storage_options is None:
        stores.append(options.output)
    return aws_settings(options.storage_options if all(store.scheme in ("s3", "file") for store in stores) else {})


def _glue(options: Options) -> Catalog:
    from bridge.catalogs.metastore.glue import Glue

    return MetastoreCatalog(Glue(options.catalog_id, aws_settings_of(options)))


def _hive(options: Options) -> Catalog:
    from bridge.catalogs.metastore.hive import HiveMetastore

    return MetastoreCatalog(HiveMetastore(options.catalog))


def _snowflake(options: Options) -> Catalog:
    from bridge.catalogs.snowflake.catalog import Snowflake

    return Snowflake(options.catalog.partition("://")[2])


CATALOGS: dict[str, Callable[[Options], Catalog]] = {"glue": _glue, "thrift": _hive, "snowflake": _snowflake}


def open_catalog(options: Options) -> Catalog:
    return CATALOGS[options.catalog_kind](options)
