import asyncio

import pytest

import bridge


def test_it_publishes_even_if_the_block_then_raises(table):
    def write_then_fail():
        with bridge.post_commit(table.uri):
            table.add("Oslo")
            raise KeyError("theirs")

    with pytest.raises(KeyError, match="theirs"):
        write_then_fail()
    assert table.listed() == table.expected()


def test_as_a_decorator_of_plain_and_async_writers(table):
    @bridge.post_commit(table.uri)
    def write(city):
        return table.add(city).delta.version()

    @bridge.post_commit(table.uri)
    async def write_later(city):
        return table.add(city).delta.version()

    assert [write("Oslo"), write("Lima"), asyncio.run(write_later("Rome"))] == [0, 1, 2]
    assert table.listed() == table.expected()


def test_a_failed_sync_is_logged_and_raised_only_on_request(table, caplog):
    with bridge.post_commit(table.uri) as hook:
        table.add("\\N")
    assert (hook.result, type(hook.error)) == (None, bridge.Refused)
    assert "were not updated" in caplog.text
    with (
        pytest.raises(bridge.PostCommitError, match="Do not repeat the write"),
        bridge.post_commit(table.uri, raise_errors=True),
    ):
        pass
    with pytest.raises(KeyError), bridge.post_commit(table.uri, raise_errors=True):
        raise KeyError


def test_a_wrong_option_fails_before_the_write(table):
    with pytest.raises(bridge.UsageError, match="'engine'"), bridge.post_commit(table.uri, engin="trino"):
        table.add("Oslo")
    assert not table.path.exists()


def test_a_generator_is_published_after_it_has_run(table):
    @bridge.post_commit(table.uri)
    def write():
        city = yield "ready"
        table.add(city)
        return "done"

    @bridge.post_commit(table.uri)
    async def write_later():
        city = yield "ready"
        yield table.add(city).delta.version()

    async def drive():
        writer = write_later()
        return [await anext(writer), await writer.asend("Lima"), await anext(writer, "done")]

    writer = write()
    next(writer)
    with pytest.raises(StopIteration, match="done"):
        writer.send("Oslo")
    assert table.listed() == table.expected()
    assert asyncio.run(drive()) == ["ready", 1, "done"]
    assert table.listed() == table.expected()
