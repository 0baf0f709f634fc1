"""Calls queue for one parser process, and whatever ends that process costs only the call that it was on."""

import asyncio
import os
import time

import psutil
import pytest

from disthealth_core.content.findings import NotJudgedError
from disthealth_core.content.reader import Expected
from disthealth_core.content.shallow import parse_start
from disthealth_core.sandbox.pool import Sandbox


@pytest.mark.parametrize(
    ("hostile", "says"), [((os.abort,), "crashed on it"), ((sum, range(10**12)), "stuck on it for the limit of 0.3 s")]
)
async def test_the_calls_behind_a_hostile_one_get_their_answers(hostile, says):
    calls = [(abs, -1), hostile, (len, bytes(10**6)), (abs, -3)]
    async with Sandbox(1) as sandbox:
        answers = await asyncio.gather(*(sandbox.call(*call, cpu_s=0.3) for call in calls), return_exceptions=True)
    failure = answers.pop(1)
    assert (answers, type(failure), says in str(failure)) == ([1, 10**6, 3], NotJudgedError, True)


async def test_a_cancelled_call_leaves_the_others_their_own_answers():
    async with Sandbox(1) as sandbox:
        calls = [asyncio.create_task(sandbox.call(abs, -number, cpu_s=5)) for number in range(3)]
        await asyncio.sleep(0)
        calls.pop(1).cancel()
        assert await asyncio.gather(*calls) == [0, 2]


async def test_a_process_whose_call_nobody_waits_for_is_ended():
    async with Sandbox(1) as sandbox:
        pid = await sandbox.call(os.getpid, cpu_s=5)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(sandbox.call(time.sleep, 100, cpu_s=5), 0.05)
        assert not psutil.pid_exists(pid)
        assert await sandbox.call(abs, -1, cpu_s=5) == 1


async def test_a_second_process_takes_calls_while_the_first_is_held_up():
    async with Sandbox(2) as sandbox:
        first = await sandbox.call(os.getpid, cpu_s=5)
        slow = asyncio.create_task(sandbox.call(time.sleep, 100, cpu_s=5))
        await asyncio.sleep(0.6)
        assert await sandbox.call(os.getpid, cpu_s=5) != first
        slow.cancel()
        await asyncio.wait([slow])


async def test_the_parser_keeps_nothing_of_the_files_that_it_has_read():
    start, expected = b"ship,tons\n" + b"Aurora,412\n" * 30_000, Expected(media_type="text/csv", url="urn:table")
    async with Sandbox(1) as sandbox:
        parser, sizes = psutil.Process(await sandbox.call(os.getpid, cpu_s=5)), []
        for _ in range(100):
            await sandbox.call(parse_start, start, False, expected, {}, cpu_s=5)
            sizes.append(parser.memory_info().rss)
    assert max(sizes) - sizes[0] < 8_000_000
