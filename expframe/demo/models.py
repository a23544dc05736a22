"""Writes the demo sets that hold a pretrained model, trained and saved as a plain TensorFlow 1 program would."""

from pathlib import Path

import numpy as np

from expframe.core import Tensor, tf, v1
from expframe.demo.corpora import write_splits

_MOVES = {"north": (0, 1), "south": (0, -1), "east": (1, 0), "west": (-1, 0), "wait": (0, 0)}
_STEPS = np.array(list(_MOVES.values()))
_LONGEST_WALK = 10
_EMBEDDING_WIDTH = 8
_UNITS = 16


def graft(folder: Path) -> None:
    """A checkpoint that computes y = 2x - 1, and data for y = 20x - 9. A head on it must learn weight 10 and bias 1."""
    random = np.random.RandomState(0)
    for split, size in {"train": 1000, "dev": 100, "test": 100}.items():
        x = random.uniform(-1, 1, size).astype(np.float32)
        np.savez(folder / f"{split}.npz", x=x, y=10 * (2 * x - 1) + 1)
    _train_line(folder / "model_a", random.uniform(-1, 1, (100, 1)))


def _train_line(folder: Path, inputs: np.ndarray) -> None:
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 1], name="x")
        y = v1.placeholder(tf.float32, [None, 1], name="y")
        w = v1.Variable(0.0, name="w", use_resource=False)
        b = v1.Variable(0.0, name="b", use_resource=False)
        y_pred = tf.add(w * x, b, name="y_pred")
        step = v1.train.MomentumOptimizer(0.2, 0.5).minimize(tf.reduce_mean(tf.square(y_pred - y)))

        session.run(v1.global_variables_initializer())
        for _ in range(100):
            session.run(step, {x: inputs, y: 2 * inputs - 1})
        v1.train.Saver(save_relative_paths=True).save(session, str(folder / "model.ckpt"))


def walks(folder: Path) -> None:
    """Walks on a grid, labelled by the direction they went furthest in, and an LSTM trained to say where they end."""
    random, sizes = np.random.RandomState(0), {"train": 2000, "dev": 200, "test": 200}
    lines: dict[str, None] = {}
    while len(lines) < sum(sizes.values()):
        moves = random.randint(len(_MOVES), size=random.randint(3, _LONGEST_WALK + 1))
        progress = _STEPS @ _STEPS[moves].sum(0)
        if np.sum(progress == progress.max()) == 1:
            lines[" ".join(np.array(list(_MOVES))[[progress.argmax(), *moves]])] = None
    write_splits(folder, "txt", lines, sizes)
    (folder / "words.txt").write_bytes("".join(f"{word}\n" for word in _MOVES).encode())
    _train_lstm(folder, random)


def _train_lstm(folder: Path, random: np.random.RandomState) -> None:
    def variable(name: str, *shape: int) -> Tensor:
        return v1.Variable(random.normal(0, 0.2, shape).astype(np.float32), name=name)

    with tf.Graph().as_default(), v1.Session() as session:
        moves = v1.placeholder(tf.int32, [_LONGEST_WALK, None])
        embedding, readout = variable("embedding", len(_MOVES), _EMBEDDING_WIDTH), variable("readout", _UNITS, 2)
        kernel = variable("rnn/lstm_cell/kernel", _EMBEDDING_WIDTH + _UNITS, 4 * _UNITS)
        bias = variable("rnn/lstm_cell/bias", 4 * _UNITS)
        start = {part: variable(f"start_{part}", 1, _UNITS) for part in "ch"}

        c, h = (tf.tile(state, [tf.shape(moves)[1], 1]) for state in start.values())
        predicted = []
        for move in tf.unstack(tf.gather(embedding, moves)):
            i, j, f, o = tf.split(tf.concat([move, h], 1) @ kernel + bias, 4, axis=1)
            c = tf.sigmoid(f + 1) * c + tf.sigmoid(i) * tf.tanh(j)
            h = tf.sigmoid(o) * tf.tanh(c)
            predicted.append(h @ readout)
        positions = tf.cumsum(tf.gather(_STEPS.astype(np.float32), moves))
        step = v1.train.AdamOptimizer(0.02).minimize(tf.reduce_mean(tf.square(tf.stack(predicted) - positions)))

        session.run(v1.global_variables_initializer())
        for _ in range(300):
            session.run(step, {moves: random.randint(len(_MOVES), size=(_LONGEST_WALK, 64))})
        saver = v1.train.Saver([embedding, readout, kernel, bias], save_relative_paths=True)
        saver.save(session, str(folder / "pretrained" / "model.ckpt"), write_meta_graph=False)
        for part, state in session.run(start).items():
            np.save(folder / f"state_{part}.npy", state)
