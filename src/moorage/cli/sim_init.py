"""moorage sim init. It takes the sources of the other commands, a real cluster among them, so it lives with those."""

import click

from moorage.api.text import counted
from moorage.cli.options import source_options
from moorage.kubectl.session import Session, verb
from moorage.manifests.reader import Reading
from moorage.simulate import store
from moorage.simulate.loading import load
from moorage.source import Source


@verb(writes=True)
@source_options("sim", "namespace", "plugins", "admission_plugins")
@click.option("--force", is_flag=True, help="Replace the cluster that is stored.")
def init(session: Session, source: Source, force: bool) -> None:
    """Start a cluster from made-up nodes, manifests, a dump or --live. With none of them it is empty."""
    configuration, seed = source.configuration(), source.seed or 0
    reading = source.read() if source.files or source.nodes or source.names_live_cluster else Reading()
    simulation = load(reading, configuration=configuration, seed=seed, namespace=session.namespace, detailed=True)
    for problem in (*configuration.warnings, *simulation.warnings):
        session.warn(problem)
    with session.noting_trouble(simulation):
        store.create(store.default_path(), simulation, configuration, seed, force=force)
    nodes, pods = (len(simulation.cluster.objects(kind)) for kind in ("Node", "Pod"))
    session.out(f"cluster created with {counted(nodes, 'node')} and {counted(pods, 'pod')}")
