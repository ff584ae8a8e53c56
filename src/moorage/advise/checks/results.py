"""What a check answers. A workload is written "Deployment shop/web", and a pod "shop/web-5d8f7c-x2x4k"."""

from collections.abc import Iterable
from typing import Literal

from msgspec import field

from moorage.advise.report import Notice, Outcome, Record

Verdict = Literal["safe", "degraded", "stuck", "unknown"]
WORST_FIRST: tuple[Verdict, ...] = ("stuck", "degraded", "unknown", "safe")


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=WORST_FIRST.index, default="safe")


class Finding(Record, frozen=True):
    """One reason for a verdict. With the verdict "safe" it is only worth knowing."""

    code: str
    verdict: Verdict
    message: str
    hint: str | None = None
    command: str | None = None  # makes a change that was tested
    file: str | None = None
    line: int | None = None


class Move(Record, frozen=True):
    """What becomes of a pod that has to leave its node."""

    pod: str
    origin: str = field(name="from")
    to: str | None  # the node of its replacement
    fate: Literal["moved", "pending", "lost", "blocked", "unknown"]
    preempted_by: str | None = None


class Impact(Record, frozen=True):
    """A workload's Ready pods before, at the worst moment, and at the end."""

    workload: str
    before: int
    lowest: int
    after: int


class Step(Record, frozen=True):
    """A moment in a rollout. Terminating pods are not counted."""

    old: int
    new: int
    ready: int
    pending: int


class Check(Record, frozen=True):
    kind: Literal["drain", "outage", "rollout", "lint"]
    subject: str
    verdict: Verdict
    summary: str
    findings: list[Finding] = []  # the worst first
    moves: list[Move] = []
    workloads: list[Impact] = []  # those that fall to zero first
    steps: list[Step] = []
    runs: int = 0  # how many rehearsals this is the worst of


class Checks(Record, frozen=True):
    checks: list[Check]
    warnings: list[Notice]

    @property
    def verdict(self) -> Verdict:
        return worst(check.verdict for check in self.checks)

    @property
    def outcome(self) -> Outcome:
        return Outcome.of(problem=self.verdict in ("stuck", "degraded"), doubt=self.verdict == "unknown")


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(findings), key=lambda finding: WORST_FIRST.index(finding.verdict))


def headline(findings: list[Finding], otherwise: str) -> str:
    """Sum up findings, sorted worst first, in one sentence."""
    faults = [finding for finding in findings if finding.verdict != "safe"]
    if not faults:
        return otherwise
    return faults[0].message + (f" (and {len(faults) - 1:,} more)" if len(faults) > 1 else "")
