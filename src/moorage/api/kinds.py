"""The kinds that moorage knows by name."""

from typing import NamedTuple


class Kind(NamedTuple):
    name: str
    api_version: str
    plural: str
    namespaced: bool
    short_names: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


# What scheduling depends on, in an order in which each kind needs only those before it.
SCHEDULING_KINDS = (
    Kind("Namespace", "v1", "namespaces", False, ("ns",)),
    Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", False, ("pc",)),
    Kind("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", False),
    Kind("StorageClass", "storage.k8s.io/v1", "storageclasses", False, ("sc",)),
    Kind("CSIDriver", "storage.k8s.io/v1", "csidrivers", False),
    Kind("LimitRange", "v1", "limitranges", True, ("limits",)),
    Kind("ResourceQuota", "v1", "resourcequotas", True, ("quota",)),
    Kind("Node", "v1", "nodes", False, ("no",)),
    Kind("CSINode", "storage.k8s.io/v1", "csinodes", False),
    Kind("CSIStorageCapacity", "storage.k8s.io/v1", "csistoragecapacities", True),
    Kind("PersistentVolume", "v1", "persistentvolumes", False, ("pv",)),
    Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", True, ("pvc",)),
    Kind("VolumeAttachment", "storage.k8s.io/v1", "volumeattachments", False),
    Kind("Service", "v1", "services", True, ("svc",)),
    Kind("Deployment", "apps/v1", "deployments", True, ("deploy",)),
    Kind("ReplicaSet", "apps/v1", "replicasets", True, ("rs",)),
    Kind("ReplicationController", "v1", "replicationcontrollers", True, ("rc",)),
    Kind("StatefulSet", "apps/v1", "statefulsets", True, ("sts",)),
    Kind("DaemonSet", "apps/v1", "daemonsets", True, ("ds",)),
    Kind("CronJob", "batch/v1", "cronjobs", True, ("cj",)),
    Kind("Job", "batch/v1", "jobs", True),
    Kind("HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers", True, ("hpa",)),
    Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", True, ("pdb",)),
    Kind("Pod", "v1", "pods", True, ("po",)),
)

_OTHER_KINDS = (
    Kind("ClusterRole", "rbac.authorization.k8s.io/v1", "clusterroles", False),
    Kind("ClusterRoleBinding", "rbac.authorization.k8s.io/v1", "clusterrolebindings", False),
    Kind("ConfigMap", "v1", "configmaps", True, ("cm",)),
    Kind("ControllerRevision", "apps/v1", "controllerrevisions", True),
    Kind("CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions", False, ("crd", "crds")),
    Kind("APIService", "apiregistration.k8s.io/v1", "apiservices", False),
    Kind("Endpoints", "v1", "endpoints", True, ("ep",)),
    Kind("Event", "v1", "events", True, ("ev",)),
    Kind("Ingress", "networking.k8s.io/v1", "ingresses", True, ("ing",)),
    Kind("IngressClass", "networking.k8s.io/v1", "ingressclasses", False),
    Kind("Lease", "coordination.k8s.io/v1", "leases", True),
    Kind("MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations", False),
    Kind("NetworkPolicy", "networking.k8s.io/v1", "networkpolicies", True, ("netpol",)),
    Kind("NodeMetrics", "metrics.k8s.io/v1beta1", "nodes", False),
    Kind("PodMetrics", "metrics.k8s.io/v1beta1", "pods", True),
    Kind("Role", "rbac.authorization.k8s.io/v1", "roles", True),
    Kind("RoleBinding", "rbac.authorization.k8s.io/v1", "rolebindings", True),
    Kind("Secret", "v1", "secrets", True),
    Kind("ServiceAccount", "v1", "serviceaccounts", True, ("sa",)),
    Kind("ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1", "validatingwebhookconfigurations", False),
)

VOLUME_KINDS = ("PersistentVolume", "PersistentVolumeClaim")
KINDS = {kind.name: kind for kind in (*SCHEDULING_KINDS, *_OTHER_KINDS)}


def qualified_kind(api_version: str, kind: str) -> str:
    """Return the name that objects of this kind are stored under: "Node", but "Node.longhorn.io"."""
    group = api_version.rpartition("/")[0]
    known = KINDS.get(kind)
    # Older clusters served the workload kinds from "extensions".
    return kind if not group or (known and group in (known.group, "extensions")) else f"{kind}.{group}"
