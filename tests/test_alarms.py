import asyncio

import pytest

from gatepost.alarms import Alarms, Deadline

pytestmark = pytest.mark.anyio


async def wait_for_ever(alarms):
    with Deadline(alarms):
        await asyncio.Event().wait()


async def test_each_wait_ends_in_a_timeout_and_leaves_its_task_uncancelled():
    alarms = Alarms(0.01)
    for _ in range(2):
        with pytest.raises(TimeoutError):
            await wait_for_ever(alarms)
    assert not asyncio.current_task().cancelling()


async def test_a_wait_that_has_ended_is_not_cancelled_later():
    alarms = Alarms(0.01)
    with Deadline(alarms):
        pass
    with pytest.raises(TimeoutError):
        await asyncio.create_task(wait_for_ever(alarms))
    assert not asyncio.current_task().cancelling()


async def test_a_cancellation_stays_one_even_as_the_deadline_passes():
    alarms = Alarms(0)
    task = asyncio.create_task(wait_for_ever(alarms))
    asyncio.get_running_loop().call_soon(alarms.set, task.cancel)
    await asyncio.wait([task])
    assert task.cancelled()
