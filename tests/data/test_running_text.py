from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from expframe.config.data import DataConfig, FieldConfig
from expframe.data.fields import declare_fields
from expframe.data.reading import collect
from expframe.data.running_text import in_lines, in_windows

LINES = st.lists(st.lists(st.sampled_from("abc"), max_size=9), min_size=1, max_size=6)


def framed(frame, lines, window):
    data = DataConfig({"text": FieldConfig(answer=True, window=window)})
    field = declare_fields(data)["text"]
    field = replace(field, vocabulary=field.fit_vocabulary(dict.fromkeys("abc", 1)))
    examples = collect([{"text": " ".join(line)} for line in [["c"], *lines]], data, ["text"], "lines")
    result = frame(replace(examples, rows=examples.rows[1:]), {"text": field})
    ids = field.ids(result)
    return result, [[field.vocabulary.tokens[row] for row in ids.flat(result.rows[[at]])] for at in range(len(result))]


@given(LINES, st.integers(1, 12))
def test_windows_predict_every_token_and_line_end_once_from_the_token_before(lines, window):
    stream = ["</s>", *(token for line in lines for token in [*line, "</s>"])]
    result, windows = framed(in_windows, lines, window)
    assert windows == [stream[start : start + window + 1] for start in range(0, len(stream) - 1, window)]
    assert result.words == len(stream) - 1


@given(LINES)
def test_a_line_that_is_scored_stands_alone_whatever_the_window(lines):
    assert framed(in_lines, lines, 2)[1] == [["</s>", *line, "</s>"] for line in lines]
