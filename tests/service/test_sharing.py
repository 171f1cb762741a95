import asyncio
import itertools
import threading

from service.sharing import SharedReads


def test_callers_who_arrive_during_a_read_share_the_next_one_even_if_one_leaves():
    read, runs, began, finish = SharedReads(), itertools.count(1), threading.Event(), threading.Event()

    def query():
        number = next(runs)
        began.set()
        finish.wait(60)
        return number

    async def scenario():
        first = asyncio.create_task(read(query))
        await asyncio.to_thread(began.wait, 60)
        leaving, *later = (asyncio.create_task(read(query)) for _ in range(4))
        await asyncio.sleep(0)
        leaving.cancel()
        finish.set()
        return [*await asyncio.gather(first, *later), await read(query)]

    assert asyncio.run(scenario()) == [1, 2, 2, 2, 3]
