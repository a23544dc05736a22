"""Walks on a grid, and an LSTM that plain TensorFlow 1 style code has taught where they end.

The experiment asks something else of them: in which direction each walk went furthest.
"""

from pathlib import Path

import numpy as np

from expframe.core.tensorflow import Tensor, tf, v1

_MOVES = {"north": (0, 1), "south": (0, -1), "east": (1, 0), "west": (-1, 0), "wait": (0, 0)}
_STEPS = np.array(list(_MOVES.values()))
_SIZES = {"train": 2000, "dev": 200, "test": 200}
_LONGEST = 10
_WIDTH = 8
_UNITS = 16


def write(folder: Path) -> None:
    random = np.random.RandomState(0)
    lines: dict[str, None] = {}
    while len(lines) < sum(_SIZES.values()):
        moves = random.randint(len(_MOVES), size=random.randint(3, _LONGEST + 1))
        progress = _STEPS @ _STEPS[moves].sum(0)
        if np.sum(progress == progress.max()) == 1:
            lines[" ".join(np.array(list(_MOVES))[[progress.argmax(), *moves]]) + "\n"] = None
    remaining = iter(lines)
    for split, size in _SIZES.items():
        (folder / f"{split}.txt").write_bytes("".join(next(remaining) for _ in range(size)).encode())
    (folder / "words.txt").write_bytes("".join(f"{word}\n" for word in _MOVES).encode())
    _pretrain(folder, random)


def _pretrain(folder: Path, random: np.random.RandomState) -> None:
    def variable(name: str, *shape: int) -> Tensor:
        return v1.Variable(random.normal(0, 0.2, shape).astype(np.float32), name=name)

    with tf.Graph().as_default(), v1.Session() as session:
        moves = v1.placeholder(tf.int32, [_LONGEST, None])
        embedding, readout = variable("embedding", len(_MOVES), _WIDTH), variable("readout", _UNITS, 2)
        kernel = variable("rnn/lstm_cell/kernel", _WIDTH + _UNITS, 4 * _UNITS)
        bias = variable("rnn/lstm_cell/bias", 4 * _UNITS)
        start = {part: variable(f"start_{part}", 1, _UNITS) for part in "ch"}

        c, h = (tf.tile(state, [tf.shape(moves)[1], 1]) for state in start.values())
        guesses = []
        for move in tf.unstack(tf.gather(embedding, moves)):
            i, j, f, o = tf.split(tf.concat([move, h], 1) @ kernel + bias, 4, axis=1)
            c = tf.sigmoid(f + 1) * c + tf.sigmoid(i) * tf.tanh(j)
            h = tf.sigmoid(o) * tf.tanh(c)
            guesses.append(h @ readout)
        positions = tf.cumsum(tf.gather(_STEPS.astype(np.float32), moves))
        step = v1.train.AdamOptimizer(0.02).minimize(tf.reduce_mean(tf.square(tf.stack(guesses) - positions)))

        session.run(v1.global_variables_initializer())
        for _ in range(300):
            session.run(step, {moves: random.randint(len(_MOVES), size=(_LONGEST, 64))})
        saver = v1.train.Saver([embedding, readout, kernel, bias], save_relative_paths=True)
        saver.save(session, str(folder / "pretrained" / "model.ckpt"), write_meta_graph=False)
        for part, state in session.run(start).items():
            np.save(folder / f"state_{part}.npy", state)
