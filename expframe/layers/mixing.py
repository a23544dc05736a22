"""The means that an ensemble takes. Each is a correction to the first member, so copies of it change no bit."""

from collections.abc import Sequence

from expframe.core import Tensor, tf


def mean(values: Sequence[Tensor]) -> Tensor:
    first, *others = values
    return first + sum((other - first) / len(values) for other in others)


def log_mean_ratio(log_probabilities: Sequence[Tensor]) -> Tensor:
    """What to add to the first of these for the logarithm of the mean probability."""
    ratios = tf.stack(log_probabilities) - log_probabilities[0]
    peak = tf.reduce_max(ratios, 0)
    return peak + tf.math.log(mean(tf.unstack(tf.exp(ratios - peak))))
