"""What all answers share. Their JSON form is a contract with users' programs."""

from collections.abc import Callable, Iterable
from enum import IntEnum

from msgspec import Struct

from moorage.api.problems import Problem

Progress = Callable[[int, int], None]  # told (done, total) now and then; the total may grow


def no_progress(done: int, total: int) -> None:
    """The Progress that tells no one."""


class Outcome(IntEnum):
    """Also the exit code."""

    FINE = 0
    PROBLEM = 1
    CANNOT_TELL = 3

    @classmethod
    def of(cls, *, problem: object, doubt: object) -> "Outcome":
        return cls.PROBLEM if problem else cls.CANNOT_TELL if doubt else cls.FINE


class Record(Struct, frozen=True, rename="camel"):
    """A part of an answer. Field names are camelCase in JSON."""


class Notice(Record, frozen=True):
    """A warning."""

    code: str
    message: str
    file: str | None = None
    line: int | None = None
    hint: str | None = None


def omits_pods(warnings: Iterable[Notice]) -> bool:
    """Whether the input would make pods that the answer leaves out."""
    return any(warning.code == "custom-resource" for warning in warnings)


def notices(problems: Iterable[Problem]) -> list[Notice]:
    return [
        Notice(p.code, p.message, p.at.file if p.at else None, p.at.line if p.at else None, p.hint)
        for p in dict.fromkeys(problems)
    ]
