import asyncio
from concurrent.futures import ThreadPoolExecutor

from expframe.serving import batching
from expframe.serving.batching import Batcher


def submit_together(requests, size=4, leaving=()):
    """The outcome of each request, and the batches that the model was given. The clients in `leaving` hang up."""
    batches = []

    def answer(batch):
        batches.append(list(batch))
        return [[1 / instance for instance in instances] for instances in batch]

    async def clients():
        with ThreadPoolExecutor(1) as executor:
            batcher = Batcher(answer, size, executor)
            tasks = [asyncio.create_task(batcher.submit(instances)) for instances in requests]
            await asyncio.sleep(0)
            for index in leaving:
                tasks[index].cancel()
            return await asyncio.gather(*tasks, return_exceptions=True)

    return asyncio.run(clients()), batches


def test_waiting_requests_fill_batches_in_their_order_and_get_their_own_answers():
    outcomes, batches = submit_together([[1], [2, 4], [5], [8], [1] * 5, [2]])
    assert batches == [[[1], [2, 4], [5]], [[8]], [[1] * 5], [[2]]]
    assert outcomes == [[1], [0.5, 0.25], [0.2], [0.125], [1] * 5, [0.5]]


def test_clients_that_begin_apart_and_keep_asking_come_to_share_each_batch(monkeypatch):
    monkeypatch.setattr(batching, "_PATIENCE", 1e9)
    monkeypatch.setattr(batching, "_LONGEST_WAIT", 30)
    sizes = []

    def answer(batch):
        sizes.append(len(batch))
        return batch

    async def client(batcher, requests):
        for _ in range(requests):
            await batcher.submit([0])
            await asyncio.sleep(0.001)

    async def clients():
        with ThreadPoolExecutor(1) as executor:
            batcher = Batcher(answer, 8, executor)
            first = asyncio.create_task(client(batcher, 4))
            await asyncio.sleep(0)
            await asyncio.gather(first, client(batcher, 3), client(batcher, 3))

    asyncio.run(clients())
    assert sizes == [1, 3, 3, 3]


def test_a_bad_request_fails_alone():
    (first, bad, last), _ = submit_together([[1], [0], [2]])
    assert (first, type(bad), last) == ([1], ZeroDivisionError, [0.5])


def test_nothing_is_computed_for_a_client_that_has_left():
    outcomes, batches = submit_together([[1], [2], [4]], leaving=[1])
    assert batches == [[[1], [4]]]
    assert outcomes[::2] == [[1], [0.25]]
