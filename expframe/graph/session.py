"""How sessions are configured."""

from expframe.core.tensorflow import v1


def session_config() -> v1.ConfigProto:
    config = v1.ConfigProto(allow_soft_placement=True)
    config.gpu_options.allow_growth = True
    rewrites = config.graph_options.rewrite_options
    # It would merge pairwise sums into ones whose order of addition depends on the timing of threads.
    rewrites.arithmetic_optimization = rewrites.OFF
    return config
