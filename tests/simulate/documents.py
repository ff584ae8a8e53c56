"""Short ways to write the documents that the API server's and loading's tests send."""

from moorage.api.affinity import REQUIRED
from moorage.api.kinds import KINDS

GPU = "nvidia.com/gpu"
WEB = {"matchLabels": {"app": "web"}}
LABELLED = {"labels": {"app": "web", "rev": "2"}}
GATE = [{"name": "example.com/wait"}]


def obj(kind, name="it", metadata=None, **body):
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **body}


def container(name="main", requests=None, limits=None, **fields):
    resources = {part: given for part, given in (("requests", requests), ("limits", limits)) if given}
    return {"name": name, "image": "app:1", **({"resources": resources} if resources else {}), **fields}


def pod_spec(requests=None, limits=None, **fields):
    return {"containers": [container(requests=requests, limits=limits)], **fields}


def pod(name="it", metadata=None, status=None, **spec):
    return obj("Pod", name, metadata, spec=pod_spec(**spec), **({"status": status} if status else {}))


def template(app="it", **spec):
    return {"metadata": {"labels": {"app": app}}, "spec": pod_spec(**spec)}


def workload(kind="Deployment", name="it", metadata=None, pod=None, **spec):
    body = {"selector": {"matchLabels": {"app": name}}, "template": template(name, **(pod or {})), **spec}
    return obj(kind, name, metadata, spec=body)


def job(**spec):
    return obj("Job", spec={"template": template(restartPolicy="Never"), **spec})


def node(name="it", metadata=None, cpu="4", **spec):
    return obj("Node", name, metadata, spec=spec, status={"capacity": {"cpu": cpu, "memory": "8Gi", "pods": "110"}})


def claim_spec(size="1Gi", **fields):
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **fields}


def claim(name="it", metadata=None, **spec):
    return obj("PersistentVolumeClaim", name, metadata, spec=claim_spec(**spec))


def volume(name="it", metadata=None, **fields):
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1024Mi"}, **fields}
    source = {} if "local" in fields else {"csi": {"driver": "disk.example.com", "volumeHandle": name}}
    return obj("PersistentVolume", name, metadata, spec=spec | source)


def quota(hard, **spec):
    """It has the status that its controller would write, without which a real server refuses everything."""
    return obj(
        "ResourceQuota", "q", spec={"hard": hard, **spec}, status={"hard": hard, "used": dict.fromkeys(hard, "0")}
    )


def limit_range(kind="Container", **item):
    return obj("LimitRange", "bounds", spec={"limits": [{"type": kind, **item}]})


def on_nodes(*rules, field="matchExpressions"):
    return pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{field: [rule]} for rule in rules]}}})


def apart(**term):
    return pod(metadata=LABELLED, affinity={"podAntiAffinity": {REQUIRED: [{"topologyKey": "zone", **term}]}})


def spread(*rules):
    usual = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    return pod(metadata=LABELLED, topologySpreadConstraints=[usual | rule for rule in rules])


def tolerating(**toleration):
    return pod(tolerations=[toleration])


def with_ports(*ports, **spec):
    return pod(containers=[container(ports=list(ports))], **spec)


def rolling(kind="Deployment", **bounds):
    return workload(kind, **{"strategy" if kind == "Deployment" else "updateStrategy": {"rollingUpdate": bounds}})


def budget(**spec):
    return obj("PodDisruptionBudget", spec={"selector": WEB, **spec})


def priority(name="high", value=1000, **fields):
    return obj("PriorityClass", name, value=value, **fields)


def runtime(**fields):
    return obj("RuntimeClass", "boxed", handler="box", **fields)


def storage_class(name="it", default=False, **fields):
    marks = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}} if default else None
    return obj("StorageClass", name, marks, **{"provisioner": "disk.example.com", **fields})


BUSY_SPEC = {
    "serviceAccountName": "app",
    "hostNetwork": False,
    "nodeSelector": {},
    "tolerations": [],
    "initContainers": [
        container("init", image="registry.example.com:5000/tool"),
        container("side", image="a@sha256:" + "0" * 64),
    ],
    "containers": [
        container(
            image="app:latest",
            requests={"cpu": 0.25, "memory": "0.5Gi", "ephemeral-storage": "129e6"},
            limits={"cpu": "1000m", "memory": 1073741824, GPU: 1},
            ports=[{"containerPort": 80}],
            env=[
                {"name": "A", "value": ""},
                {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
                {"name": "C", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
            ],
            volumeMounts=[{"name": "a", "mountPath": "/a", "readOnly": False, "subPath": ""}],
            livenessProbe={"httpGet": {"port": 80}, "initialDelaySeconds": 0},
            readinessProbe={"grpc": {"port": 80}, "periodSeconds": 5},
            startupProbe={"exec": {"command": ["true"]}},
            lifecycle={"preStop": {"httpGet": {"port": 80}}},
            securityContext={"privileged": False, "runAsUser": 0, "capabilities": {"add": []}},
        )
    ],
    "volumes": [
        {"name": "a"},
        {"name": "b", "configMap": {"name": "b", "optional": False}},
        {"name": "c", "secret": {"secretName": "c"}},
        {"name": "d", "hostPath": {"path": "/d"}},
        {"name": "e", "emptyDir": {"sizeLimit": "1024Mi"}},
        {"name": "f", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}},
        {"name": "g", "downwardAPI": {"items": [{"path": "n", "fieldRef": {"fieldPath": "metadata.name"}}]}},
        {"name": "h", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}},
        {"name": "i", "rbd": {"monitors": ["127.0.0.1:6789"], "image": "i"}},
        {"name": "j", "azureDisk": {"diskName": "j", "diskURI": "https://disks.invalid/j.vhd"}},
        {"name": "k", "csi": {"driver": "k.example.com", "readOnly": False}},
    ],
}
