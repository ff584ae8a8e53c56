"""Where a cluster comes from: files, made-up nodes, the stored simulation or a real API server."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from moorage.api.problems import InputError, Problem, usage_error
from moorage.manifests.nodes import made_up_nodes
from moorage.manifests.reader import Manifest, Reading, manifest_of, read_documents, read_manifests
from moorage.scheduler.config import Configuration, parse_configuration
from moorage.scheduler.registry import BUILT_IN
from moorage.simulate.loading import load
from moorage.simulate.simulation import Simulation

Paths = Sequence[str | Path]


def read_configuration(path: str | Path | None, plugins: Paths = ()) -> Configuration:
    """Read a KubeSchedulerConfiguration, bare or inside its ConfigMap. Without a path, return the default one."""
    if path is None:
        return parse_configuration(None)
    documents = read_documents(path)
    chosen = [m for m in documents if m.kind.partition(".")[0] in ("KubeSchedulerConfiguration", "Policy")] or documents
    if len(chosen) > 1:
        raise InputError(Problem("invalid", "expected one scheduler configuration", chosen[1].locate()))
    return parse_configuration(chosen[0].document(), chosen[0].locate, BUILT_IN)


@dataclass(frozen=True, kw_only=True)
class Source:
    """The fields are the command line's options. With no files, nodes or sim, it is kubectl's current context."""

    files: Paths = ()
    nodes: Sequence[str] = ()
    zones: int | None = None
    live: bool = False
    context: str | None = None
    kubeconfig: str | Path | None = None
    sim: bool = False
    namespace: str | None = None  # for manifests that name none, and for names on the command line
    config: str | Path | None = None
    plugins: Paths = ()
    admission_plugins: Sequence[str] = ()
    seed: int | None = None
    strict: bool = False

    def __post_init__(self) -> None:
        for name in ("files", "nodes", "plugins", "admission_plugins"):
            if isinstance(value := getattr(self, name), (str, Path)):
                object.__setattr__(self, name, (value,))
        if self.sim and self.names_live_cluster:
            raise usage_error("--sim and a live cluster exclude each other")
        if self.zones is not None and not self.nodes:
            raise usage_error("--zones needs --nodes", "for example: --nodes 6x4cpu,16Gi --zones 3")

    @property
    def names_live_cluster(self) -> bool:
        return self.live or self.context is not None or self.kubeconfig is not None

    @property
    def is_live(self) -> bool:
        return self.names_live_cluster or not (self.files or self.nodes or self.sim)

    def configuration(self) -> Configuration:
        return read_configuration(self.config, self.plugins)

    def read(self) -> Reading:
        """Read all the objects, the cluster's first, so that files are updates to them."""
        made_up = [manifest_of(doc, "--nodes") for doc in made_up_nodes(self.nodes, self.zones)] if self.nodes else []
        reading = read_manifests(self.files, strict=self.strict) if self.files else Reading()
        reading.manifests[:0] = self._live() + made_up
        return reading

    def _live(self) -> list[Manifest]:
        if not self.is_live:
            return []
        from moorage.live.reading import read_cluster

        return read_cluster(self.kubeconfig, self.context)

    def load(self) -> Simulation:
        """Return the cluster as it is given: no controller has acted and nothing has been scheduled."""
        configuration = self.configuration()
        simulation = load(
            self.read(),
            configuration=configuration,
            seed=self.seed or 0,
            namespace=self.namespace or "default",
            admission_plugins=self.admission_plugins,
        )
        simulation.warnings[:0] = configuration.warnings
        return simulation
