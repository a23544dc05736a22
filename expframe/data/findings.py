"""What reading and checking a corpus find wrong with it, and the one rule for what follows from that."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from expframe.config.data import Check
from expframe.core import UserError, shell_word, warn


@dataclass(frozen=True)
class Finding:
    """Something that looks like a mistake. Its message names the cause and the cure."""

    message: str
    check: Check | None = None
    """The name by which `data.allow` accepts it."""
    refuses: bool = False
    """Whether it can hardly be meant, so that a warning is not enough."""


def report(findings: Iterable[Finding], allow: Collection[str]) -> None:
    """Warns of findings, and raises those that refuse. `allow` makes a refusal a warning, and silences a warning."""
    refusals = []
    for finding in findings:
        if finding.refuses and finding.check not in allow:
            refusals.append(finding)
        elif finding.refuses or finding.check not in allow:
            warn(finding.message)
    if not refusals:
        return
    lines = [finding.message for finding in refusals]
    # A doubt about a file's format has its own advice. To read on regardless is hardly ever the cure.
    if checks := [finding.check for finding in refusals if finding.check not in (None, "format")]:
        allowed = ",".join(map(str, dict.fromkeys([*allow, *checks])))
        lines.append(f"To go on all the same, add {shell_word(f'data.allow=[{allowed}]')}")
    raise UserError("\n".join(lines))


def as_warnings(findings: Iterable[Finding]) -> list[Finding]:
    return [replace(finding, refuses=False) for finding in findings]
