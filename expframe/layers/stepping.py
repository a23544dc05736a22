"""Lets components that read left to right go on a token at a time, so that a language model can write."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from expframe.contract import Features
from expframe.contract.wires import Stepper
from expframe.core import Tensor, tf
from expframe.layers.loops import lean_loops


def stepwise(result: Features, x: Features, layer: Callable[[], Stepper]) -> Features:
    """A component's `result`, which can be computed stepwise if its input `x` can. `layer` makes its own steps."""
    if (earlier := x.stepper) is None:
        return result

    def chained() -> Stepper:
        first, second = earlier(), layer()

        def step(states: Any, ids: Tensor, is_token: Tensor) -> tuple[Any, Tensor]:
            state, values = first.step(states[0], ids, is_token)
            own_state, values = second.step(states[1], values, is_token)
            return (state, own_state), values

        return Stepper((first.state, second.state), step)

    return replace(result, stepper=chained)


def stateless(function: Callable[[Tensor], Tensor]) -> Callable[[], Stepper]:
    """The steps of a layer that treats each position on its own."""
    return lambda: Stepper((), lambda state, values, is_token: (state, function(values)))


def read_all(stepper: Stepper, ids: Tensor) -> Any:
    """The state after `ids` [batch, time], in which a negative id is padding."""

    def body(time: Tensor, state: Any) -> tuple[Tensor, Any]:
        return time + 1, stepper.step(state, tf.maximum(ids[:, time], 0), ids[:, time] >= 0)[0]

    shapes = tf.TensorShape([]), growing_shapes(stepper.state)
    with lean_loops():
        return tf.while_loop(lambda time, _: time < tf.shape(ids)[1], body, (0, stepper.state), shapes)[1]


def growing_shapes(nest: Any) -> Any:
    """The shapes of a loop's variables, if it may change their number of rows, and lengthen an axis that is empty."""
    return tf.nest.map_structure(lambda x: tf.TensorShape([None, *(size or None for size in x.shape[1:])]), nest)
