"""What a consumer may conclude from a broker's answers, which are scripted here."""

from math import inf
from types import SimpleNamespace

import pytest
from aiokafka import errors
from aiokafka.protocol.fetch import FetchRequest

from streamfuse.bus.kafka import ends


class Script:
    def __init__(self):
        self.now, self.ends = 0, ends.Ends(self._answer)

    async def _answer(self, node, request):
        return SimpleNamespace(topics=[("t", [self._rows[isinstance(request, FetchRequest)]])])

    async def at(self, now, log_end, high_watermark, stable=None, node=1, codes=(0, 0)):
        stable = high_watermark if stable is None else stable
        self.now = now
        self._rows = (0, codes[0], -1, log_end), (0, codes[1], high_watermark, stable)
        await self.ends.fetch(node, FetchRequest(20, 1, 1, 1, [("t", [(0, 0, 1)])]))
        return self.ends.known["t", 0]


@pytest.fixture
def script(monkeypatch):
    script = Script()
    monkeypatch.setattr(ends, "time", SimpleNamespace(monotonic=lambda: script.now))
    return script


async def test_records_that_wait_for_their_copies_hold_the_time_back(script):
    assert await script.at(1, log_end=5, high_watermark=5) == (5, 1)
    assert await script.at(2, log_end=6, high_watermark=5) == (5, 1)
    assert await script.at(9, log_end=6, high_watermark=5) == (5, 1)
    assert await script.at(10, log_end=6, high_watermark=6) == (6, 1)
    assert await script.at(9 + ends.GRACE, log_end=6, high_watermark=6) == (6, 9 + ends.GRACE)


async def test_a_partition_that_is_always_copying_still_moves_on(script):
    found = [await script.at(n / 10, log_end=n + 2, high_watermark=n) for n in range(7)]
    assert [as_of for _, as_of in found] == [-inf, -inf, 0, 0, 0.2, 0.2, 0.4]


async def test_a_new_leader_that_shows_less_than_the_old_is_not_believed(script):
    await script.at(1, log_end=5, high_watermark=5)
    assert await script.at(2, log_end=5, high_watermark=3, node=2) == (5, 1)


async def test_producers_get_time_to_find_a_new_leader(script):
    await script.at(1, log_end=5, high_watermark=5)
    assert await script.at(2, log_end=5, high_watermark=5, node=2) == (5, 1)
    assert await script.at(5, log_end=5, high_watermark=5, node=2) == (5, 5)


async def test_leaders_that_keep_changing_delay_by_a_bounded_time(script):
    for now in range(100):
        _, as_of = await script.at(now, log_end=5, high_watermark=5, node=now % 2)
    assert as_of == 99 - ends.LONGEST_DELAY


async def test_the_end_that_a_former_leader_gives_does_not_count(script):
    await script.at(1, log_end=5, high_watermark=5)
    refused = 0, errors.NotLeaderForPartitionError.errno
    assert await script.at(2, log_end=5, high_watermark=5, codes=refused) == (5, 1)


async def test_a_partition_that_answers_after_an_error_is_noted(script):
    await script.at(1, log_end=5, high_watermark=5)
    gone = errors.UnknownTopicOrPartitionError.errno
    await script.at(2, log_end=5, high_watermark=5, codes=(gone, gone))
    assert not script.ends.returned
    await script.at(3, log_end=9, high_watermark=9)
    assert script.ends.returned


async def test_an_open_transaction_holds_nothing_back(script):
    assert await script.at(1, log_end=9, high_watermark=9, stable=5) == (5, 1)


async def test_a_broker_that_keeps_its_log_end_to_itself_holds_nothing_back(script):
    assert await script.at(1, log_end=-1, high_watermark=5, codes=(42, 0)) == (5, 1)
