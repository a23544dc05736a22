"""Gives a computed value to foreign ops that can only read from a variable's handle."""

from expframe.core import Tensor, tf
from expframe.layers.gradients import with_gradient

# Under this name TensorFlow makes a new variable each time the op runs, and frees it with its last use.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"


def temporary_handle(value: Tensor) -> Tensor:
    """The handle of a variable that holds `value` for one run of the graph. Gradients pass through it to `value`."""
    from tensorflow.python.ops.handle_data_util import copy_handle_data

    empty = tf.raw_ops.VarHandleOp(dtype=value.dtype, shape=value.shape, shared_name=_ANONYMOUS)
    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=empty, value=value)]):
        handle = with_gradient(lambda value: (empty, tf.convert_to_tensor))(value)
    # Without the variable's dtype and shape, a loop would pass no gradient to the handle.
    copy_handle_data(empty, handle)
    return handle
