"""The read-only commands as Python functions. They raise InputError where the command line exits with 2."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from moorage.advise import compare as comparing
from moorage.advise import plan as planning
from moorage.advise import why as explaining
from moorage.advise.why_answer import Why
from moorage.source import Paths, Source


class SourceOptions(TypedDict, total=False):
    """The command line's options, by the same names. Where a list is expected, one string will do."""

    nodes: Sequence[str]
    zones: int | None
    live: bool
    context: str | None
    kubeconfig: str | Path | None
    sim: bool
    namespace: str | None
    config: str | Path | None
    classic_scale: Literal[10, 100]
    plugins: Paths
    admission_plugins: Sequence[str]
    seed: int | None
    strict: bool


def plan(files: Paths = (), **options: Unpack[SourceOptions]) -> planning.Plan:
    """Return where pods will land, and what stays Pending."""
    return planning.plan(Source(files=files, **options).load())


def why(
    pod: str | None = None,
    *,
    files: Paths = (),
    alone: bool = False,
    fixes: bool = True,
    **options: Unpack[SourceOptions],
) -> Why:
    """Explain one pod or workload or, without a name, every Pending pod."""
    source = Source(files=files, **options)
    return explaining.why(source.load(), pod, namespace=source.namespace, alone=alone, fixes=fixes)


def compare(configs: Paths, *, files: Paths = (), **options: Unpack[SourceOptions]) -> comparing.Comparison:
    """Schedule the same pods afresh under each configuration. The name "default" stands for the default one."""
    return comparing.compare(Source(files=files, **options).contenders(configs))
