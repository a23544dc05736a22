"""Which examples go together, and in what order."""

import numpy as np

from expframe.data.examples import Examples

# Examples are sorted by length within pools of this many batches: padding stays low, and batches differ each epoch.
_POOL = 100


def by_length(examples: Examples, indices: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """`indices` in batches of like length. The last field counts most: it is the answer, which costs most."""
    if examples.lengths:
        indices = indices[np.lexsort([lengths[indices] for lengths in examples.lengths.values()])]
    return [indices[start : start + batch_size] for start in range(0, len(indices), batch_size)]


class BatchOrder:
    """The examples of each training step, as a function of the seed and the step alone."""

    def __init__(self, examples: Examples, batch_size: int, seed: int) -> None:
        self._examples = examples
        self._batch_size = batch_size
        self._seed = seed
        self._epoch: int | None = None
        self.steps_per_epoch = -(-len(examples) // batch_size)

    def indices(self, step: int) -> np.ndarray:
        """The batch that follows `step` earlier ones."""
        epoch, position = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._begin(epoch)
        pool, batch = divmod(int(self._order[position]), _POOL)
        # A pool is sorted when it is first needed, so that a restore does no work for earlier batches.
        if pool not in self._pools:
            size = _POOL * self._batch_size
            self._pools[pool] = by_length(self._examples, self._shuffled[pool * size :][:size], self._batch_size)
        return self._pools[pool][batch]

    def _begin(self, epoch: int) -> None:
        random = np.random.RandomState([self._seed, epoch])
        self._epoch = epoch
        self._shuffled = random.permutation(len(self._examples))
        self._order = random.permutation(self.steps_per_epoch)
        self._pools: dict[int, list[np.ndarray]] = {}
