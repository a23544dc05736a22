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
        self._batches: list[np.ndarray] = []
        self.steps_per_epoch = -(-len(examples) // batch_size)

    def indices(self, step: int) -> np.ndarray:
        """The batch that follows `step` earlier ones."""
        epoch, position = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._batches = epoch, self._plan(epoch)
        return self._batches[position]

    def _plan(self, epoch: int) -> list[np.ndarray]:
        random = np.random.RandomState([self._seed, epoch])
        shuffled, pool = random.permutation(len(self._examples)), _POOL * self._batch_size
        batches = [
            batch
            for start in range(0, len(shuffled), pool)
            for batch in by_length(self._examples, shuffled[start : start + pool], self._batch_size)
        ]
        return [batches[index] for index in random.permutation(len(batches))]
