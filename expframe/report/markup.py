"""Builds HTML and SVG. Every string is escaped, unless it is `Markup`."""

import base64
import hashlib
from collections.abc import Iterable
from html import escape
from importlib.resources import files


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


def document(title: str, content: Content, package: str, calls_server: bool = False) -> str:
    """A whole page, which holds the page.css and page.js of a package."""
    style, script = (Markup((files(package) / name).read_text("utf-8")) for name in ("page.css", "page.js"))
    # Should any text ever get past the escaping, the browser still runs and fetches nothing.
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    policy += "; connect-src 'self'" if calls_server else ""
    head = tag(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        Markup(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        tag("title", title),
        tag("style", style),
    )
    body = tag("body", tag("main", content), tag("script", script))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _joined(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else escape(content).replace("\0", "\ufffd")
    return "".join(map(_joined, content or ()))
