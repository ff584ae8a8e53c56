"""A Kubernetes pod scheduler, simulator and descheduler.

The names here are the public Python API. Each is imported on first use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from moorage.advise.compare import Comparison as Comparison
    from moorage.advise.plan import Plan as Plan
    from moorage.advise.report import Outcome as Outcome
    from moorage.advise.why_answer import Why as Why
    from moorage.api.node import Node as Node
    from moorage.api.pod import Pod as Pod
    from moorage.api.problems import InputError as InputError
    from moorage.cluster.arrays import Array as Array
    from moorage.cluster.arrays import Indices as Indices
    from moorage.cluster.arrays import Mask as Mask
    from moorage.cluster.arrays import Rows as Rows
    from moorage.cluster.journal import UndoDict as UndoDict
    from moorage.commands import compare as compare
    from moorage.commands import plan as plan
    from moorage.commands import why as why
    from moorage.scheduler.attempt import Failure as Failure
    from moorage.scheduler.attempt import Preemption as Preemption
    from moorage.scheduler.attempt import Remedy as Remedy
    from moorage.scheduler.effects import Bind as Bind
    from moorage.scheduler.per_node import NodeFilter as NodeFilter
    from moorage.scheduler.per_node import NodeScorer as NodeScorer
    from moorage.scheduler.plugin import Event as Event
    from moorage.scheduler.plugin import Plugin as Plugin
    from moorage.scheduler.plugin import PluginArgs as PluginArgs
    from moorage.scheduler.plugin import Refusal as Refusal
    from moorage.scheduler.plugin import Rejected as Rejected

_NAMES = {
    "advise.compare": ["Comparison"],
    "advise.plan": ["Plan"],
    "advise.report": ["Outcome"],
    "advise.why_answer": ["Why"],
    "api.node": ["Node"],
    "api.pod": ["Pod"],
    "api.problems": ["InputError"],
    "cluster.arrays": ["Array", "Indices", "Mask", "Rows"],
    "cluster.journal": ["UndoDict"],
    "commands": ["compare", "plan", "why"],
    "scheduler.attempt": ["Failure", "Preemption", "Remedy"],
    "scheduler.effects": ["Bind"],
    "scheduler.per_node": ["NodeFilter", "NodeScorer"],
    "scheduler.plugin": ["Event", "Plugin", "PluginArgs", "Refusal", "Rejected"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'moorage' has no attribute '{name}'")
    return getattr(importlib.import_module(f"moorage.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
