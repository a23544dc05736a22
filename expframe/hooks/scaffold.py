"""The scaffold of a session whose hooks do everything."""

from expframe.core.tensorflow import tf, v1


class SessionLost(Exception):
    """A parameter server died. Training must begin again, from what is on disk."""


class IdleScaffold(v1.train.Scaffold):
    """The first hook fills the variables, so there is nothing to do or to wait for."""

    def __init__(self) -> None:
        nothing, saver = tf.constant([], tf.string), v1.train.Saver([], allow_empty=True)
        super().__init__(init_op=tf.no_op(), ready_op=nothing, ready_for_local_init_op=nothing, saver=saver)
        self._is_used = False

    def finalize(self) -> v1.train.Scaffold:
        # After a lost connection, MonitoredTrainingSession would try for a new session without pause or end, and
        # then have a first run's hook fill that one too.
        if self._is_used:
            raise SessionLost
        self._is_used = True
        return super().finalize()
