import numpy as np

from expframe.config.data import DataConfig, FieldConfig
from expframe.data.batches import BatchOrder, TokenBatchOrder, by_length
from expframe.data.reading import collect
from tests.support import sentences


def pairs(count):
    data = DataConfig({"source": FieldConfig(), "target": FieldConfig(answer=True)})
    texts = zip(sentences(count, 0), sentences(count, 1), strict=True)
    return collect([{"source": source, "target": target} for source, target in texts], data, list(data.fields), "list")


def test_an_epoch_holds_each_example_once_in_batches_of_like_length():
    train = pairs(205)
    order = BatchOrder(train, 10, seed=3)
    epochs = [[order.indices(epoch * 21 + step).tolist() for step in range(21)] for epoch in (0, 1)]
    assert epochs[0] != epochs[1]
    for batches in epochs:
        assert sorted(index for batch in batches for index in batch) == list(range(205))
        assert max(np.ptp(train.lengths["target"][batch]) for batch in batches) <= 1
    assert BatchOrder(train, 10, seed=3).indices(25).tolist() == epochs[1][4]
    assert BatchOrder(train, 10, seed=4).indices(25).tolist() != epochs[1][4]


def test_a_step_has_the_batch_that_planning_its_whole_epoch_would_give():
    train = pairs(505)
    random = np.random.RandomState([3, 7])
    shuffled = random.permutation(505)
    batches = [batch for start in (0, 200, 400) for batch in by_length(train.lengths, shuffled[start : start + 200], 2)]
    planned, order = [batches[index].tolist() for index in random.permutation(253)], BatchOrder(train, 2, seed=3)
    assert [order.indices(7 * 253 + step).tolist() for step in reversed(range(253))] == planned[::-1]


def test_batches_by_tokens_keep_their_limit_and_take_each_example_once_an_epoch():
    lengths = list(np.random.default_rng(0).integers(1, 30, (2, 500)))
    lengths[0][7] = 200
    order, longest = TokenBatchOrder(lengths, 120, seed=1), np.maximum(*lengths)
    epochs = [
        [order.indices(step + order.steps_per_epoch * n) for step in range(order.steps_per_epoch)] for n in (0, 1)
    ]
    for batches in epochs:
        assert sorted(np.concatenate(batches)) == list(range(500))
        sizes = sorted(len(batch) * longest[batch].max() for batch in batches)
        assert (sizes[-1], sizes[-2] <= 120, sizes[1] > 90) == (200, True, True)
    assert not np.array_equal(*map(np.concatenate, epochs))
    assert TokenBatchOrder(lengths, 120, seed=1).indices(order.steps_per_epoch + 3).tolist() == epochs[1][3].tolist()
