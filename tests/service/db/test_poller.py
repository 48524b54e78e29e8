import asyncio

from hubbub.db.poller import SharedPoller


def test_one_task_polls_for_all_subscriptions_and_only_while_there_are_any():
    async def run_scenario():
        polls = asyncio.Queue()

        async def record_poll(subscriptions):
            polls.put_nowait((asyncio.current_task(), set(subscriptions)))

        poller = SharedPoller(record_poll, interval_seconds=0)
        with poller.subscribe("first"):
            with poller.subscribe("second"):
                task, subscriptions = await polls.get()
                assert subscriptions == {"first", "second"}
            while (poll := await polls.get())[1] != {"first"}:
                pass
            assert poll[0] is task
        await asyncio.wait([task])
        assert task.cancelled()

        with poller.subscribe("third"):
            while (poll := await polls.get())[1] != {"third"}:
                pass
            assert poll[0] is not task

    asyncio.run(asyncio.wait_for(run_scenario(), 60))
