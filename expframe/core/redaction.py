"""Keeps the secrets in URLs out of all that is stored or printed.

`redact` is applied where text leaves the process, and `without_credentials` wherever two URLs are compared. A query
parameter is one of three things:

- A credential, known by its name, such as `token`. It is hidden, and a renewed one means the same file.
- Something that may be a secret and may as well choose the file, such as `key`, or any long random value. It is hidden,
  and another value means another file.
- Anything else, such as `id=1`, which is left alone.

A hidden value is replaced by a few digits of its hash. Two URLs therefore stay two, and a redacted URL still finds the
file that was downloaded with the real one.
"""

import hashlib
import re

_MARK = "REDACTED"
_HIDDEN = re.compile(rf"{_MARK}-[0-9a-f]{{8}}")

_CREDENTIAL = re.compile(
    r".*(token|secret|password|passwd|signature|credentials?|auth|authorization|jwt|hmac|session.?id|access.?id|"
    r"(api|app|access|auth|secret|private|subscription|rl|resource).?key(.?id)?)|sig|pass|pwd|sas|ticket",
    re.IGNORECASE,
)
# What else changes when a signed URL is renewed: on S3 and its imitators, on CloudFront, and beside Azure's `sig`.
_SIGNED = re.compile(r"x-(amz|goog|oss)-.*|exp(ires|iry|iration)?(.?(at|in))?|policy|key-pair-id|st", re.IGNORECASE)
_SIGNED_BY_AZURE = re.compile(r"s(e|i|p|r|s|v|ip|pr|rt|k\w+)")
_NAMES_THE_FILE = re.compile(r".*(id|name|file|path|member|ref|rev|revision|version|commit|sha\d*|md5)", re.IGNORECASE)
_LOOKS_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])(?!.*\.[a-z]\w{1,4}$).{20,}")

# A URL's end cannot be told in a sentence, as its path may hold spaces. So all the rest of its line is searched.
_FROM_URL_ON = re.compile(r"://.*")
_LOGIN = re.compile(r"://(?P<user>[^\s/?#:@]*)(?P<password>:(?!\d+[?#])[^\s/]*)?@")
# Hydra's grammar wants a backslash before `=`. A value ends where a quote, a sentence or the item of a list does.
_PARAMETER = re.compile(
    r"""(?P<start>[?&#](?:(?P<name>[\w.%\[\]-]+)\\*=)?)(?P<value>(?:\\*=|(?!,\w+:)[^\s&#?'"\\<>])+(?<![.,:;)\]}]))"""
)
_QUERY = re.compile(r"""\?([^\s#'"]*)""")


def redact(text: str) -> str:
    """The text with the secrets in its URLs hidden. Doing it twice changes nothing more."""
    return _FROM_URL_ON.sub(lambda line: _PARAMETER.sub(_redact_parameter, _LOGIN.sub(_redact_login, line[0])), text)


def is_redacted(text: str) -> bool:
    """Whether it holds a URL that a secret was taken out of."""
    return "://" in text and bool(_HIDDEN.search(text))


def is_credential(name: str) -> bool:
    """Whether a parameter or a setting is named as a credential is."""
    return bool(_CREDENTIAL.fullmatch(name))


def without_credentials(text: str) -> str:
    """Like `redact`, but credentials are left out altogether, so that a renewed URL equals the old one."""
    return _FROM_URL_ON.sub(lambda line: _QUERY.sub(_drop_credentials, line[0]), redact(text))


def _redact_login(login: re.Match[str]) -> str:
    # The user's name may be a token. A password gets no hash, from which a weak one could be guessed.
    return f"://{_hide(login['user'])}{f':{_MARK}' if login['password'] else ''}@"


def _redact_parameter(parameter: re.Match[str]) -> str:
    name, value = parameter["name"] or "", parameter["value"]
    is_secret = _CREDENTIAL.fullmatch(name) or name.lower().endswith("key")
    may_be_secret = _LOOKS_RANDOM.fullmatch(value) and not _NAMES_THE_FILE.fullmatch(name)
    return parameter["start"] + _hide(value) if is_secret or may_be_secret else parameter[0]


def _hide(value: str) -> str:
    # An interpolation, such as ${oc.env:TOKEN}, only says where the secret is.
    if _HIDDEN.fullmatch(value) or "${" in value:
        return value
    secret = value.replace("\\", "").encode(errors="backslashreplace")
    return f"{_MARK}-{hashlib.sha256(secret).hexdigest()[:8]}"


def _drop_credentials(query: re.Match[str]) -> str:
    parameters = [(parameter.partition("=")[0], parameter) for parameter in query[1].split("&")]
    dropped = {name for name, parameter in parameters if _CREDENTIAL.fullmatch(name) and _HIDDEN.search(parameter)}
    if not dropped:
        return query[0]
    companions = (_SIGNED, _SIGNED_BY_AZURE) if "sig" in dropped else (_SIGNED,)
    dropped |= {name for name, _ in parameters if any(pattern.fullmatch(name) for pattern in companions)}
    kept = "&".join(parameter for name, parameter in parameters if name not in dropped)
    return f"?{kept}" if kept else ""
