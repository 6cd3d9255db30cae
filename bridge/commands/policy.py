"""Work out the least AWS policy for a config: for Delta Bridge, for an engine, or for the bucket.

This comes before any permission, so it makes no request unless a glob has to be matched. Where a config finds tables,
a policy has a wildcard.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from bridge.catalogs.registry import aws_settings_of
from bridge.config.lake import Config, Discovery
from bridge.config.options import Options
from bridge.errors import UsageError
from bridge.formats.symlink.layout import MANIFESTS
from bridge.storage.aws import aws_settings
from bridge.storage.location import Location, split_url
from bridge.storage.store import OWN_FOLDER

_GLUE_FOR_US = (
    "GetDatabase", "CreateDatabase", "GetTable", "CreateTable", "UpdateTable", "DeleteTable", "GetPartitions",
    "BatchCreatePartition", "BatchUpdatePartition", "UpdatePartition", "BatchDeletePartition",
)  # fmt: skip
_GLUE_TO_LIST = ("GetDatabases", "GetTables")
_GLUE_FOR_ENGINES = ("GetDatabase", "GetTable", "GetPartition", "GetPartitions", "BatchGetPartition", *_GLUE_TO_LIST)
_GLUE_FOR_TRINO = (*_GLUE_FOR_ENGINES, "GetColumnStatisticsForTable", "GetColumnStatisticsForPartition")
_SQS = ("ReceiveMessage", "ChangeMessageVisibility", "DeleteMessage", "GetQueueAttributes")
_LONGEST = {"bridge": 6144, "engine": 6144, "bucket": 20480}
"""AWS takes so many characters in a managed policy and in a bucket's policy, not counting spaces."""
_PLACEHOLDER = "arn:aws:iam::ACCOUNT:role/REPLACE_WITH_EACH_ROLE_THAT_WRITES"

Statement = dict[str, Any]


class Extras(Struct, frozen=True, kw_only=True):
    """A policy may need these, and no config has them."""

    queue: str | None = None
    kms_keys: Sequence[str] = ()
    writers: Sequence[str] = ()


class _Scope(Struct, frozen=True, kw_only=True):
    """Holds IAM's patterns for one entry of the config. Those for S3 are a bucket and a path, and may be absent."""

    example: Options
    tables: list[str]
    tables_for_engines: list[str]
    outputs: list[str]
    name: tuple[str, str] | None
    """Gives the database and the table, if they are in Glue."""


def policy_for(config: Config, audience: str, extras: Extras) -> tuple[dict[str, Any], list[str]]:
    """Return the policy for `bridge`, `engine` or `bucket`, and any warnings."""
    warnings = []
    if config.name_globs and config.discoveries:
        warnings.append(
            "This policy covers only the tables that match today. To cover later ones too, give their folder a config"
            " of its own, and name no table."
        )
    if config.name_globs:
        config = Config(tables=tuple(config))
    scopes = [*map(_of_table, config.tables), *map(_of_discovery, config.discoveries)]
    if audience == "bucket":
        statements = list(_for_buckets(scopes, extras.writers or [_PLACEHOLDER]))
        if statements and not extras.writers:
            warnings.append(
                "As it stands, this policy stops all writes. Pass --writer with the ARN of each role that writes or"
                " vacuums the tables, and with that of Delta Bridge."
            )
        if len(statements) > 1:
            warnings.append("The tables lie in several buckets. Put each statement in the policy of its own bucket.")
    else:
        found = _for_us(scopes, extras) if audience == "bridge" else _for_engines(scopes, extras)
        statements = [statement for statement in found if statement["Resource"]]
    if not statements:
        raise UsageError("These tables need no such policy, since they do not lie in S3.")
    policy = {"Version": "2012-10-17", "Statement": statements}
    if (size := len(json.dumps(policy, separators=(",", ":")))) > _LONGEST[audience]:
        warnings.append(
            f"This policy has {size:,} characters, and AWS takes {_LONGEST[audience]:,}. Name some of the tables to"
            " get a policy for each part, or cover them with one [[discover]]."
        )
    return policy, warnings


def _for_us(scopes: Sequence[_Scope], extras: Extras) -> Iterator[Statement]:
    tables = [f"{table}/*" for scope in scopes for table in scope.tables]
    ours = _our_folders(scopes)
    # Without ListBucket on the whole bucket, S3 answers 403 for a file that does not exist yet.
    yield _allow("ListBuckets", "s3", ["ListBucket"], _s3(scopes, map(_bucket_of, [*tables, *ours])))
    yield _allow("ReadTables", "s3", ["GetObject"], _s3(scopes, [*tables, *ours]))
    yield _allow("WriteOurOwnFolders", "s3", ["PutObject", "DeleteObject", "AbortMultipartUpload"], _s3(scopes, ours))
    yield _allow("KeepCatalogEntries", "glue", _GLUE_FOR_US, _glue(scopes))
    yield _allow("FindOrphans", "glue", _GLUE_TO_LIST, _glue(scopes, any_table=True))
    yield from _use_keys(scopes, extras, ["Decrypt", "GenerateDataKey"])
    if extras.queue:
        yield _allow("ReadEvents", "sqs", _SQS, [_queue_arn(extras.queue, _partition(scopes))])


def _for_engines(scopes: Sequence[_Scope], extras: Extras) -> Iterator[Statement]:
    files = [f"{table}/*" for scope in scopes for table in scope.tables_for_engines]
    files += _our_folders([scope for scope in scopes if scope.example.output != scope.example.table])
    yield _allow("ListBuckets", "s3", ["ListBucket", "GetBucketLocation"], _s3(scopes, map(_bucket_of, files)))
    yield _allow("ReadTables", "s3", ["GetObject"], _s3(scopes, files))
    entries = _glue(scopes)
    engines = {engine for scope in scopes for engine in scope.example.engine or ("athena", "trino")}
    if "athena" in engines:  # It looks at that database for every query.
        entries += [arn.removesuffix("catalog") + "database/default" for arn in entries if arn.endswith(":catalog")]
    yield _allow("ReadCatalogEntries", "glue", _GLUE_FOR_TRINO if "trino" in engines else _GLUE_FOR_ENGINES, entries)
    yield from _use_keys(scopes, extras, ["Decrypt"])


def _for_buckets(scopes: Sequence[_Scope], writers: Sequence[str]) -> Iterator[Statement]:
    for writer in writers:
        if not re.fullmatch(r"arn:[\w-]+:iam::[\w*]+:\S+", writer):
            raise UsageError(f"{writer!r} is not a role's ARN.", "Write it like arn:aws:iam::123456789012:role/etl.")
    tables = [f"{table}/*" for scope in scopes for table in scope.tables]
    for bucket in sorted(set(map(_bucket_of, tables))):
        yield {
            "Sid": "OnlyWritersChangeDeltaTablesIn" + re.sub(r"[^A-Za-z0-9]", "", bucket.title()),
            "Effect": "Deny",
            "Principal": "*",
            "Action": ["s3:DeleteObject", "s3:DeleteObjectVersion", "s3:PutObject"],
            "Resource": _fewest(_s3(scopes, (p for p in (*tables, *_our_folders(scopes)) if _bucket_of(p) == bucket))),
            "Condition": {"ArnNotEquals": {"aws:PrincipalArn": list(writers)}},
        }


def _of_table(options: Options) -> _Scope:
    name = options.name if _is_in_glue(options) else None
    return _Scope(
        example=options,
        tables=_in_s3(options.table),
        tables_for_engines=_in_s3(split_url(options.read_as) if options.read_as else options.table),
        outputs=_in_s3(options.output),
        name=(_as_text(name.database), _as_text(name.table)) if name else None,
    )


def _of_discovery(discovery: Discovery) -> _Scope:
    example, given = discovery.options_for("database/table"), discovery.given
    tables = _in_s3(discovery.prefix)
    outputs = [f"{prefix}/*" for prefix in tables]
    if "{database}" not in given.get("name", ""):  # The prefix may be a table itself.
        outputs += tables
    database, _, table = _filled(_as_text(given.get("name", "").strip().lower())).partition(".")
    return _Scope(
        example=example,
        tables=tables,
        tables_for_engines=[*map(_filled, _in_s3(split_url(given["read_as"])))] if given.get("read_as") else tables,
        outputs=[*map(_filled, _in_s3(given["output"]))] if "output" in given else outputs,
        name=(database, table) if _is_in_glue(example) else None,
    )


def _is_in_glue(options: Options) -> bool:
    """Tell whether `register` puts the name in Glue. An empty `catalog` says that it is in no catalog."""
    return options.name is not None and (options.catalog == "glue" or "catalog" not in options.given)


def _as_text(text: str) -> str:
    """Escape the characters that IAM would take for a wildcard or a variable."""
    return re.sub(r"[*?$]", r"${\g<0>}", text)


def _filled(pattern: str) -> str:
    return re.sub(r"\{(database|table)\}", "*", pattern)


def _in_s3(location: Location | None) -> list[str]:
    return [_as_text(location.host + location.path)] if location and location.scheme == "s3" else []


def _bucket_of(pattern: str) -> str:
    return pattern.partition("/")[0]


def _our_folders(scopes: Sequence[_Scope]) -> list[str]:
    """Return both formats' folders, whichever is in use, so that a switch of format needs no new policy."""
    return [
        f"{output}/{folder}/*" for scope in scopes for output in scope.outputs for folder in (OWN_FOLDER, MANIFESTS)
    ]


def _partition(scopes: Sequence[_Scope]) -> str:
    region = aws_settings_of(scopes[0].example).get("region", "")
    return "aws-cn" if region.startswith("cn-") else "aws-us-gov" if region.startswith("us-gov-") else "aws"


def _s3(scopes: Sequence[_Scope], patterns: Iterable[str]) -> list[str]:
    partition = _partition(scopes)
    return [f"arn:{partition}:s3:::{pattern}" for pattern in patterns]


def _glue(scopes: Sequence[_Scope], *, any_table: bool = False) -> list[str]:
    arns = []
    for scope in scopes:
        if scope.name:
            database, table = scope.name
            tables = ["*"] if any_table else [table, f"{table}__*"]  # A view or a rebuild has tables beside the name.
            resources = ["catalog", f"database/{database}", *(f"table/{database}/{one}" for one in tables)]
            account = _as_text(scope.example.catalog_id) or "*"
            arns += [f"arn:{_partition(scopes)}:glue:*:{account}:{resource}" for resource in resources]
    return arns


def _use_keys(scopes: Sequence[_Scope], extras: Extras, actions: Sequence[str]) -> Iterator[Statement]:
    """Allow the keys that were given, and those with which the config has us encrypt."""
    keys = [*extras.kms_keys, *filter(None, (_key_of(scope.example) for scope in scopes))]
    any_key = f"arn:{_partition(scopes)}:kms:*:*:key/"
    aliases = sorted({key.rpartition(":")[2] for key in keys if "alias/" in key})
    arns = [_as_text(key) if key.startswith("arn:") else any_key + _as_text(key) for key in keys if "alias/" not in key]
    yield _allow("UseKeys", "kms", actions, arns)
    if aliases:  # A policy cannot name a key by its alias, but it can ask that the key has one.
        condition = {"ForAnyValue:StringEquals": {"kms:ResourceAliases": aliases}}
        yield _allow("UseKeysByAlias", "kms", actions, [f"{any_key}*"]) | {"Condition": condition}


def _key_of(options: Options) -> str | None:
    return aws_settings(options.output_settings).get("sse_kms_key_id") if options.output.scheme == "s3" else None


def _queue_arn(url: str, partition: str) -> str:
    path = re.fullmatch(r"/(\d{12})/([\w.-]+)/?", urlsplit(url).path)
    if not path:
        raise UsageError("That is not a queue's URL.", "Write it like https://sqs.REGION.amazonaws.com/ACCOUNT/NAME.")
    region = re.search(r"//sqs\.([a-z0-9-]+)\.amazonaws\.", url)
    return f"arn:{partition}:sqs:{region[1] if region else '*'}:{path[1]}:{path[2]}"


def _allow(purpose: str, service: str, actions: Iterable[str], resources: Iterable[str]) -> Statement:
    named = [f"{service}:{action}" for action in actions]
    return {"Sid": purpose, "Effect": "Allow", "Action": named, "Resource": _fewest(resources)}


def _fewest(patterns: Iterable[str]) -> list[str]:
    """Return the patterns that no other one covers."""
    wildcard = re.compile(r"(?<!\$\{)\*")
    matchers = {
        pattern: re.compile(".*".join(map(re.escape, wildcard.split(pattern))), re.DOTALL) for pattern in patterns
    }
    kept: list[str] = []
    for pattern in sorted(matchers, key=lambda pattern: len(wildcard.sub("", pattern))):
        if not any(matchers[wider].fullmatch(pattern) for wider in kept):
            kept.append(pattern)
    return sorted(kept)
