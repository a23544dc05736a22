"""Builds HTML and SVG. Every string is escaped, unless it is `Markup`."""

from collections.abc import Iterable
from html import escape


class Markup(str):
    """Text that is HTML already, and is not escaped again."""


Content = str | None | Iterable["Content"]


def tag(element: str, /, *content: Content, **attributes: object) -> Markup:
    """An element. In attributes, underscores become hyphens, `class_` is `class`, and None leaves one out."""
    written = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(f"{value:.1f}" if isinstance(value, float) else str(value))}"'
        for name, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{element}{written}>{_joined(content)}</{element}>")


def _joined(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else escape(content).replace("\0", "\ufffd")
    return "".join(map(_joined, content or ()))
