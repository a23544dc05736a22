"""The page at `/`: a box for each input, and the model's answer."""

from collections.abc import Mapping
from urllib.parse import quote

from expframe.report.markup import Markup, document, tag
from expframe.serving.protocol import TensorSpec


def model_path(name: str) -> str:
    """Relative to the page, so that both work behind a proxy that adds a prefix."""
    return f"v1/models/{quote(name, safe='')}"


def to_html(name: str, inputs: Mapping[str, TensorSpec]) -> str:
    action = f"{model_path(name)}:predict"
    send = tag("p", tag("button", "Predict"), tag("small", "or press Ctrl+Enter"))
    content = [
        tag("h1", name),
        tag("form", (_box(field, spec) for field, spec in inputs.items()), send, data_url=action),
        tag("section", id="result", aria_live="polite"),
        tag("footer", "Programs call ", tag("code", f"POST /{action}"), ", as in TensorFlow Serving."),
    ]
    return document(f"{name} · expframe", content, __package__, calls_server=True)


def _box(field: str, spec: TensorSpec) -> Markup:
    """Numbers are sent as they were typed too, and their field reads them as it would a file's."""
    sizes = " x ".join(map(str, spec.shape[1:]))
    hint = None if spec.dtype == "string" else f"{sizes} numbers, as a JSON list" if sizes else "a number"
    return tag("label", field, tag("textarea", name=field, rows=3, placeholder=hint, dir="auto"))
