"""Saves small foreign models, and runs a Graft on arrays without a run around it."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import yaml

import expframe
from expframe.components import Features, Graft
from expframe.core.tensorflow import tf, v1
from expframe.graft.gradients import checked_gradients, v1_control_flow
from expframe.graph.session import session_config


def random(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def weight(name, *shape, **options):
    return v1.Variable(0.5 * random(*shape), name=name, **{"use_resource": False, **options})


@contextmanager
def saved(folder="model", feed=None, fetch="y:0"):
    """Saves what is built inside as TensorFlow 1 did. The yielded list then holds the value of `fetch`."""
    results = []
    with tf.Graph().as_default(), v1_control_flow(), v1.Session() as session:
        yield results
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, f"{folder}/model.ckpt")
        if feed:
            results.append(session.run(fetch, feed))


def recurrent(batch=None, back_prop=True):
    """x [batch, time, 3] -> y [batch, 4], through a loop with a condition in it and a variable that nothing reads."""
    x = v1.placeholder(tf.float32, [batch, None, 3], "x")
    kernel = weight("kernel", 7, 4)

    def step(time, state):
        mixed = tf.concat([x[:, time], state], 1) @ kernel
        return time + 1, tf.ensure_shape(tf.cond(time > 0, lambda: tf.tanh(mixed), lambda: 0.5 * mixed), state.shape)

    start = tf.zeros([batch or tf.shape(x)[0], 4])
    _, state = v1.while_loop(lambda time, _: time < tf.shape(x)[1], step, [0, start], back_prop=back_prop)
    tf.matmul(state, weight("readout", 4, 4), name="y")


def freeze(folder, path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        v1.train.import_meta_graph(f"{folder}/model.ckpt.meta").restore(session, f"{folder}/model.ckpt")
        frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
    Path(path).write_bytes(frozen.SerializeToString())


class GraftScope:
    """A stand-in for a scope, with a graph of its own to build and run grafts in."""

    def __init__(self):
        self.graph = tf.Graph()
        self.variables, self.trainable, self.feed, self._initial_weights = {}, {}, {}, {}

    def stored(self, write):
        folder = Path(tempfile.mkdtemp(dir="."))
        self.record = write(folder)
        return folder

    def variable(self, name, shape, initializer, dtype, trainable):
        value = v1.placeholder(dtype, shape)
        self._initial_weights[value] = initializer(None, shape)
        variable = self.variables[self._prefix + name] = v1.Variable(value, name=name, use_resource=True)
        self.trainable |= {self._prefix + name: variable} if trainable else {}
        return variable.read_value()

    def resource(self, name):
        return self.variables[self._prefix + name]

    def learns(self, name):
        return False

    def wire(self, values, lengths=None, vocabulary=None):
        unknown = 1 if lengths is None else 2
        with self.graph.as_default():
            tensor = v1.placeholder(values.dtype, [None] * unknown + list(values.shape[unknown:]))
            self.feed[tensor] = values
            return Features(tensor, lengths and v1.placeholder_with_default(lengths, [None]), vocabulary)

    def graft(self, path="model", output="y", prefix="", settings=None, **ports):
        self._prefix = prefix
        wires = {port: value if isinstance(value, Features) else self.wire(value) for port, value in ports.items()}
        settings = {"output_tensors": {"y": output} if output else {}, **(settings or {})}
        with self.graph.as_default():
            return next(iter(Graft(str(path), **settings).build(self, **wires).values()))

    @contextmanager
    def session(self):
        with v1.Session(graph=self.graph, config=session_config()) as session:
            session.run([variable.initializer for variable in self.variables.values()], self._initial_weights)
            yield session

    def run(self, fetches):
        with self.session() as session:
            return session.run(fetches, self.feed)

    def check_gradients(self, output, tolerance=2e-2):
        """Against central differences along each gradient, for every trainable variable and real input."""
        inputs = [tensor for tensor in self.feed if tensor.dtype.is_floating]
        with self.graph.as_default():
            loss = tf.reduce_sum(tf.sin(output.values + 0.3))
            sources = [*self.trainable.values(), *inputs]
            gradients = [tf.convert_to_tensor(gradient) for gradient in checked_gradients(loss, sources)]
            new = v1.placeholder(tf.float32)
            writes = {variable.ref(): variable.assign(new) for variable in self.trainable.values()}
        with self.session() as session:

            def loss_at(source, value):
                if source.ref() not in writes:
                    return session.run(loss, self.feed | {source: value})
                session.run(writes[source.ref()], {new: np.array(value)})
                return session.run(loss, self.feed)

            for source, (start, gradient) in zip(
                sources, session.run(list(zip(sources, gradients, strict=True)), self.feed), strict=True
            ):
                assert np.any(gradient), source.name
                direction = gradient / np.linalg.norm(gradient) + 0.5 * random(*start.shape) / start.size**0.5
                above, below, _ = (loss_at(source, start + step * direction) for step in (5e-3, -5e-3, 0))
                expected = np.sum(gradient * direction)
                assert abs((above - below) / 1e-2 - expected) < tolerance * abs(expected) + 1e-3, source.name


def grafted(path="model", output="y", settings=None, **ports):
    scope = GraftScope()
    return scope.run(scope.graft(path, output, settings=settings, **ports).values)


def printed_graft(description, **arrays):
    """Runs the block that `mode=inspect` printed, with the arrays that have its ports' names."""
    block = yaml.safe_load(description[description.index("  base:") :])["base"]
    settings = {key: value for key, value in block.items() if key not in ("_target_", "path", "inputs", "freeze")}
    return grafted(block["path"], None, settings, **{port: arrays[port] for port in block["inputs"]})


def train(arrays, graft, *overrides):
    """A run of a Regressor on a Graft. Each array is a field, and the graft's port of that name is wired to it."""
    count = len(next(iter(arrays.values())))
    np.savez("data.npz", answer=random(count), **arrays)
    inputs = ", ".join(f"{name}: data.{name}" for name in arrays)
    fields = ", ".join(f"{name}: {{kind: array}}" for name in arrays)
    return expframe.train(
        [
            f"data.fields={{{fields}, answer: {{kind: number, answer: true}}}}",
            "data.train.path=data.npz",
            "data.dev.path=data.npz",
            f"model={{base: {{_target_: expframe.components.Graft, inputs: {{{inputs}}}, freeze: true, {graft}}}, "
            "flat: {_target_: expframe.components.Flatten, inputs: {x: base}}, "
            "head: {_target_: expframe.components.Regressor, inputs: {x: flat, target: data.answer}}}",
            "train.steps=3",
            "train.batch_size=4",
            "logging.samples=0",
            "name=graft",
            *overrides,
        ]
    )
