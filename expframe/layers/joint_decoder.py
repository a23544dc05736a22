"""Makes one decoder of several, whose probability of each next token is the mean of theirs."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from expframe.core import Tensor, tf
from expframe.layers.mixing import mean
from expframe.layers.search import NO_TOKEN, StepDecoder


def joint_decoder(members: Sequence[StepDecoder]) -> StepDecoder:
    """The members must have one vocabulary and one end token. Each may begin with a token of its own."""

    def step(states: list[Any], ids: Tensor, memories: list[Any]) -> tuple[list[Any], list[Any]]:
        new_states, vectors = [], []
        for member, (state, start), memory in zip(members, states, memories, strict=True):
            is_first = tf.not_equal(start, NO_TOKEN) & tf.not_equal(ids, NO_TOKEN)
            state, output = member.step(state, tf.where(is_first, start, ids), memory)
            new_states.append((state, tf.fill(tf.shape(start), NO_TOKEN)))
            vectors.append(output)
        return new_states, vectors

    def probabilities(vectors: list[Any]) -> Tensor:
        return mean([member.probabilities(own) for member, own in zip(members, vectors, strict=True)])

    return StepDecoder(
        step,
        probabilities,
        state=[(member.state, member.start[:, -1]) for member in members],
        memory=[member.memory for member in members],
        limits=reduce(tf.minimum, (member.limits for member in members)),
        start=members[0].start,
        end=members[0].end,
        never=sorted({token for member in members for token in member.never}),
        skips_finished=all(member.skips_finished for member in members),
    )
