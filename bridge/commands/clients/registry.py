"""Open a client by the flag or keyword that gives an engine's address. Each is imported only when it is used."""

from collections.abc import Mapping

from bridge.catalogs.registry import aws_settings_of
from bridge.commands.clients.client import QueryClient
from bridge.config.options import Options
from bridge.errors import UsageError


def one_address(addresses: Mapping[str, str | None]) -> tuple[str, str] | None:
    """Return the kind and the address of the engine that was given, if any. Raise if several were given."""
    given = [(kind, address.strip()) for kind, address in addresses.items() if address]
    if len(given) > 1:
        raise UsageError(f"Both --{given[0][0]} and --{given[1][0]} were given.", "Ask one engine at a time.")
    return given[0] if given else None


def open_client(kind: str, address: str, options: Options, trino_catalog: str = "") -> QueryClient:
    if kind == "trino":
        from bridge.commands.clients.trino import TrinoClient

        return TrinoClient(address, options.format, trino_catalog)
    if kind == "athena":
        from bridge.commands.clients.athena import AthenaClient

        return AthenaClient(address, aws_settings_of(options))
    if kind == "redshift":
        from bridge.commands.clients.redshift import RedshiftClient

        return RedshiftClient(address, options, aws_settings_of(options))
    from bridge.commands.clients.snowflake import SnowflakeClient

    return SnowflakeClient(address, options)
