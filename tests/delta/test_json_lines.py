"""The quick decoder and the lenient one behind it must read a commit alike."""

import json

import pytest

from bridge.delta.actions import parse_files
from bridge.delta.json_lines import decode_lines
from bridge.delta.replay import replay_commits
from bridge.errors import LogError, Malformed
from bridge.storage.location import locate
from bridge.storage.registry import open_store

ONLY_FOR_THE_LENIENT = ['{"commitInfo": {"ratio": NaN}}\n', '{"commitInfo": {"user": "\\ud800"}}\n']


@pytest.fixture(params=["", *ONLY_FOR_THE_LENIENT], ids=["quick", "NaN", "surrogate"])
def files(request):
    def read(text, **options):
        lines = decode_lines((request.param + text).encode(), "0.json", **options)
        return parse_files([line.add for line in lines if line.add], locate("/table"))

    return read


def test_partition_values_keep_their_digits_and_their_types_apart(files):
    spelt = {"1": "1", "true": "true", "0": "0", "false": "false", '"1"': "1", "1.10": "1.10", "1e400": "1e400"}
    spelt |= {"12345678901234567890123456789": "12345678901234567890123456789", '""': None, "null": None}
    text = "".join(f'{{"add": {{"path": "a", "partitionValues": {{"P": {value}}}}}}}\r\n\n' for value in [*spelt] * 2)
    assert [file.partition_values for file in files(text)] == [{"p": value} for value in spelt.values()] * 2


@pytest.mark.parametrize(
    ("spelt", "path"),
    [("a%20b", "a b"), ("./a", "a"), ("/table/a", "a"), ("file:/table/a", "a"), ("-a", "-a"), ("é", "é")],
)
def test_one_odd_path_among_plain_ones_is_decoded(files, spelt, path):
    text = "".join(json.dumps({"add": {"path": one}}) + "\n" for one in ("first", spelt, "last"))
    assert [file.path for file in files(text)] == ["first", path, "last"]


@pytest.mark.parametrize("spelt", ["", None, 1, "\ud800", "%ff"])
def test_one_bad_path_among_plain_ones_is_damage(files, spelt):
    with pytest.raises(Malformed, match="path"):
        files("".join(json.dumps({"add": {"path": one}}) + "\n" for one in ("first", spelt, "last")))


@pytest.mark.parametrize("size", [-1, 2**63, 1.5, "1", True, None, [1]])
def test_a_size_that_is_no_count_is_unknown(files, size):
    assert [file.size for file in files(json.dumps({"add": {"path": "a", "size": size}}))] == [None]


@pytest.mark.parametrize(("given", "expected"), [("{}", "{}"), ({}, None), (None, None)])
def test_statistics_come_only_when_asked_for(files, given, expected):
    text = json.dumps({"add": {"path": "a", "stats": given}})
    assert (files(text)[0].statistics, files(text, with_statistics=True)[0].statistics) == (None, expected)


@pytest.mark.parametrize("damage", ['{"add": {"path": "a"', '{"add": 1}', '{"add": {"partitionValues": 1}}', "[]"])
def test_damage_is_told_by_its_line(damage):
    with pytest.raises(LogError, match=r"Line 3 of 0\.json"):
        decode_lines(f'{{"txn": {{}}}}\n\n{damage}\n{{"txn": {{}}}}\n'.encode(), "0.json")


def test_one_bad_size_among_good_ones_spoils_no_other(files):
    text = "".join(json.dumps({"add": {"path": "a", "size": size}}) + "\n" for size in (1, -1, 2**63, 3))
    assert [file.size for file in files(text)] == [1, None, None, 3]


@pytest.mark.parametrize("value", ["\ud800", ["a"], {"a": "b"}])
def test_a_partition_value_that_is_no_text_is_damage(files, value):
    with pytest.raises(Malformed, match="partition value"):
        files(json.dumps({"add": {"path": "a", "partitionValues": {"p": value}}}))


def test_a_commit_that_is_read_from_disk_in_pieces(tmp_path):
    paths = [f"{number}{'a' * 2000}" for number in range(10_000)]
    text = "".join(json.dumps({"add": {"path": path}}) + "\r\n" for path in paths).encode()
    store = open_store(locate(tmp_path), {})
    store.write("0.json", b'{"add": {"path": "first"}}')
    store.write("1.json", text.rstrip())
    store.write("2.json", b'{"remove": {"path": "first"}}')
    commits = store.files("")
    assert list(replay_commits(store, commits).added) == paths

    for content, cause in [(text + b"[]", r"Line 10001 of 1\.json"), (b" \n" * len(paths) * 1000, "is empty")]:
        store.write("1.json", content)
        with pytest.raises(LogError, match=cause):
            replay_commits(store, commits)
    store.delete(["1.json"])
    with pytest.raises(LogError, match="is gone"):
        replay_commits(store, commits)


def test_damage_far_into_a_large_commit_is_told_by_its_line():
    plain = (json.dumps({"add": {"path": "a" * 100}}) + "\n") * 5000
    text = plain + ONLY_FOR_THE_LENIENT[0] + plain + "[]\n" + plain
    with pytest.raises(LogError, match=r"Line 10002 of 0\.json"):
        decode_lines(text.encode(), "0.json")
