from moorage.scheduler.effects import Bind
from moorage.scheduler.plugin import Plugin


class DefaultBinder(Plugin):
    """Has the driver bind the pod through the API server."""

    def bind(self, proposal: Bind) -> Bind:
        return proposal
