"""A model that came without its code: y = 2x - 1, trained and saved as a TensorFlow 1 program would.

The data is y = 20x - 9, so what is put on top of the model has to learn a weight of 10 and a bias of 1.
"""

from pathlib import Path

import numpy as np

from expframe.core.tensorflow import tf, v1

_SIZES = {"train": 1000, "dev": 100, "test": 100}


def write(folder: Path) -> None:
    random = np.random.RandomState(0)
    for split, size in _SIZES.items():
        x = random.uniform(-1, 1, size).astype(np.float32)
        np.savez(folder / f"{split}.npz", x=x, y=10 * (2 * x - 1) + 1)
    _train_a(folder / "model_a", random.uniform(-1, 1, (100, 1)))


def _train_a(folder: Path, inputs: np.ndarray) -> None:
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
