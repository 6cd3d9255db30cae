import pytest

from bridge import UsageError, load_config
from harness.tables import Table

CONFIG = """
[defaults]
engine = "trino"
storage_options = { region = "eu-west-1" }

[[tables]]
location = "table"
output = "out"
storage_options = { endpoint = "http://127.0.0.1:9" }
"""


def load(tmp_path, text, overrides=None):
    (tmp_path / "bridge.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(tmp_path / "bridge.toml", **overrides or {})


def test_entries_build_on_defaults_and_flags_on_both(tmp_path):
    (options,) = load(tmp_path, CONFIG, {"engine": ["presto"]}).tables
    assert (options.table.path, options.output.path) == (f"{tmp_path}/table", f"{tmp_path}/out")
    assert options.engine == ("presto",)
    assert options.storage_options == {"region": "eu-west-1", "endpoint": "http://127.0.0.1:9"}


def test_saved_on_windows_with_a_trailing_slash_it_means_the_same(tmp_path):
    windows = CONFIG.replace("\n", "\r\n").replace('"table"', '"./table/"').replace("trino", "Trino")
    assert list(load(tmp_path, windows.encode("utf-8-sig"))) == list(load(tmp_path, CONFIG))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONFIG.replace("engine", "engines"), "Did you mean 'engine'"),
        (CONFIG.replace("location", "locaton"), "Did you mean 'location'"),
        (CONFIG.replace("[[tables]]", "[[table]]"), "Did you mean 'tables'"),
        ("rewrite = true\n" + CONFIG, r"under \[defaults\]"),
        (CONFIG + 'rewrite = "yes"', "true or false"),
        (CONFIG + '[[tables]]\nlocation = "other"\noutput = "out"', "shares the output"),
        ('[[discover]]\nlocation = "lake"\nname = "lake.all"', "Put {table} in it"),
        ('[[tables]]\nlocation = "C:\\Users"', "single quotes"),
        (CONFIG.encode("utf-16"), "Save it as UTF-8"),
        ("", "names no table"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, text)


def test_discovery_fills_in_names_and_skips_what_cannot_be_a_table(tmp_path):
    for path in ("lake/sales/Order-Lines", "lake/_tmp/x", "lake/listed", "lake/listed/inner"):
        Table(tmp_path / path).add("Oslo")
    text = '[[discover]]\nlocation = "lake"\nname = "lake.{table}"\noutput = "out/{table}"\n'
    text += '[[tables]]\nlocation = "lake/listed"'
    listed, found = load(tmp_path, text)
    assert (str(listed.name), str(found.name)) == ("lake.listed", "lake.sales_order_lines")
    assert found.output.path == f"{tmp_path}/out/sales/Order-Lines"


@pytest.mark.parametrize(
    "command", ["regenerate", "register", "unregister", "ddl", "verify", "status", "history", "gc"]
)
def test_it_works_on_every_command(events, tmp_path, cli, command, aws, name):
    file = tmp_path / "bridge.toml"
    file.write_text(f'[[tables]]\nlocation = "table"\nname = "{name}"\nengine = "trino"\noutput = "out"')
    cli("regenerate", "--config", file)
    run = cli(command, "--config", file)
    assert (run.status, run.err) == (0, "")
    assert events.listed(tmp_path / "out") == events.expected()
