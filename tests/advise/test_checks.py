"""Verdicts on small clusters, each worked out from how Kubernetes behaves."""

import json
import shlex
from random import Random

import pytest
from builders import (
    apart,
    budget,
    has,
    named,
    node,
    obj,
    pod,
    pod_spec,
    priority_class,
    quota,
    simulation,
    spread,
    term,
    workload,
)

from moorage.advise.checks.run import check_all, check_drain, check_outage, check_rollout
from moorage.api import codec
from moorage.api.meta import ZONE
from moorage.manifests.patch import merge_patch
from moorage.parallel import forked_map

A, B, C = node("a", zone="east"), node("b", zone="west"), node("c", zone="west")
HIGH = priority_class("high", 1000)
APART = {"affinity": apart(term("web"))}
NO_SURGE = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}


def dumped(doc):
    metadata = doc["metadata"]
    namespace = {} if doc["kind"] in ("Node", "PersistentVolume") else {"namespace": "default"}
    return doc | {"metadata": namespace | metadata | {"uid": f"uid-{doc['kind']}-{metadata['name']}"}}


def owned(doc, kind, name, api_version="apps/v1"):
    reference = {"apiVersion": api_version, "kind": kind, "name": name, "uid": f"uid-{kind}-{name}", "controller": True}
    return doc | {"metadata": doc["metadata"] | {"ownerReferences": [reference]}}


def running(name, on, *, kind="Deployment", extra=None, **spec):
    """A workload with a Ready pod on each of the nodes in `on`."""
    owner = ("ReplicaSet", f"{name}-1") if kind == "Deployment" else (kind, name)
    labels = {"pod-template-hash": "1"} if kind == "Deployment" else {}
    pods = [owned(pod(f"{name}-{i}", on=at, app=name, labels=labels, **spec), *owner) for i, at in enumerate(on)]
    top = workload(name, None if kind == "DaemonSet" else len(on), kind=kind, extra=extra, **spec)
    if "priorityClassName" in spec:
        pods = [doc | {"spec": doc["spec"] | {"priority": 1000}} for doc in pods]
    return [dumped(top), *map(dumped, pods)]


def header(*forbidden):
    listed = ["PodDisruptionBudget", "Pod", "Node", "CSINode"]
    return obj("moorage.dev/v1", "Snapshot", "snapshot", formatVersion=1, listedKinds=listed, forbiddenKinds=forbidden)


def cluster(*parts, whole=True, **options):
    objects = [doc for part in parts for doc in (part if isinstance(part, list) else [part])]
    return simulation(*([header()] if whole else []), *objects, **options)


def disk(name="data", zone=None):
    modes = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    pinned = {"nodeAffinity": {"required": {"nodeSelectorTerms": [has(ZONE, zone)]}}} if zone else {}
    source = {"csi": {"driver": "disk.example.com", "volumeHandle": name}, "capacity": {"storage": "1Gi"}}
    claim = modes | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    return [
        obj("v1", "PersistentVolume", name, spec=modes | pinned | source),
        obj("v1", "PersistentVolumeClaim", name, spec=claim),
    ]


USES_DISK = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


def not_ready(doc):
    return doc | {"status": doc["status"] | {"conditions": [{"type": "Ready", "status": "False"}]}}


def with_last_unready(docs):
    return [*docs[:-1], not_ready(docs[-1])]


def autoscaler(name, maximum):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    return obj(
        "autoscaling/v2", "HorizontalPodAutoscaler", name, spec={"scaleTargetRef": target, "maxReplicas": maximum}
    )


def outcome(answer):
    (check,) = answer.checks
    return check.verdict, *(finding.code for finding in check.findings[:1])


SECOND_BUDGET = budget("web", maxUnavailable=1) | {"metadata": {"name": "other"}}
SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
DRAINS = {
    "a replica moves": ([A, B, running("web", "ab")], "a", ("safe",)),
    "a lone replica is down for a while": ([A, B, running("web", "a")], "a", ("degraded", "down")),
    "all replicas are evicted at once": ([A, B, running("web", "aa")], "a", ("degraded", "down")),
    "a budget spaces evictions out": ([A, B, running("web", "aa"), budget("web", minAvailable=1)], "a", ("safe",)),
    "a loose budget does not": (
        [A, B, running("web", "aa"), budget("web", maxUnavailable=2)],
        "a",
        ("degraded", "down"),
    ),
    "the next node does not wait for replacements": ([A, B, C, running("web", "ab")], "ab", ("degraded", "down")),
    "unless a budget makes it": ([A, B, C, running("web", "ab"), budget("web", minAvailable=1)], "ab", ("safe",)),
    "a budget with no slack": ([A, B, running("web", "ab"), budget("web", minAvailable=2)], "a", ("stuck", "budget")),
    "a budget waits for a pod that has no room": (
        [A, B, running("web", "aab", cpu="2"), budget("web", maxUnavailable=1), pod("filler", "2", on="b")],
        "a",
        ("stuck", "budget"),
    ),
    "two budgets on a pod": (
        [A, B, running("web", "ab"), budget("web", maxUnavailable=1), SECOND_BUDGET],
        "a",
        ("stuck", "overlapping-budgets"),
    ),
    "no room": ([A, B, running("web", "ab", cpu="3")], "a", ("degraded", "short")),
    "a bare pod": ([A, B, pod("solo", on="a")], "a", ("degraded", "lost")),
    "emptyDir data": ([A, B, running("web", "ab", **SCRATCH)], "a", ("degraded", "emptydir")),
    "DaemonSet pods stay": ([A, B, running("agent", "ab", kind="DaemonSet")], "a", ("safe",)),
    "a pod that was Pending is not held against it": ([A, B, running("web", "ab"), pod("huge", "9")], "a", ("safe",)),
    "a replacement preempts": (
        [A, B, HIGH, running("web", "ab", cpu="2", priorityClassName="high"), pod("victim", "2", on="b")],
        "a",
        ("degraded", "lost"),
    ),
    "a zonal disk": ([A, B, disk(zone="east"), running("db", "a", **USES_DISK)], "a", ("degraded", "short")),
    "a node that is down never empties": ([not_ready(A), B, running("web", "ab")], "a", ("stuck", "node-down")),
    "an unknown owner": ([A, B, owned(pod("p", on="a"), "Db", "db", "x.io/v1")], "a", ("unknown", "unknown-owner")),
    "another scheduler": ([A, B, running("web", "ab", schedulerName="x")], "a", ("unknown", "other-scheduler")),
    "device claims": (
        [A, B, running("web", "ab", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}])],
        "a",
        ("unknown", "not-modelled"),
    ),
    "a claim that the dump lacks": ([A, B, running("web", "ab", **USES_DISK)], "a", ("unknown", "missing-volumes")),
    "a sick pod's replacement may keep the budget shut": (
        [A, B, with_last_unready(running("web", "baa")), budget("web", maxUnavailable=1)],
        "a",
        ("unknown", "unready"),
    ),
}


@pytest.mark.parametrize(("objects", "nodes", "expected"), named(DRAINS))
def test_drain(objects, nodes, expected):
    assert outcome(check_drain(cluster(*objects), list(nodes))) == expected


def test_a_dump_without_budgets_cannot_be_called_safe():
    assert outcome(check_drain(cluster(A, B, running("web", "ab"), whole=False), ["a"])) == (
        "unknown",
        "missing-budgets",
    )


def test_nor_can_a_cluster_whose_quotas_could_not_be_listed():
    loaded = cluster(header("ResourceQuota"), A, B, running("web", "ab"), whole=False)
    assert outcome(check_drain(loaded, ["a"])) == ("unknown", "missing-kinds")


def test_an_extender_has_a_say():
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    config["extenders"] = [{"urlPrefix": "http://extender.invalid", "filterVerb": "filter"}]
    assert outcome(check_drain(cluster(A, B, running("web", "ab"), config=config), ["a"])) == (
        "unknown",
        "not-modelled",
    )


def test_the_loss_of_scratch_data_can_be_accepted():
    answer = check_drain(cluster(A, B, running("web", "ab", **SCRATCH)), ["a"], delete_emptydir_data=True)
    assert outcome(answer) == ("safe", "emptydir")


def test_a_drain_says_where_each_pod_goes():
    pods = running("web", "ab"), running("big", "ab", cpu="3"), pod("solo", on="a")
    (check,) = check_drain(cluster(A, B, *pods), selector=f"{ZONE}=east").checks
    assert {move.pod: (move.to, move.fate) for move in check.moves} == {
        "default/web-0": ("b", "moved"),
        "default/big-0": (None, "pending"),
        "default/solo": (None, "lost"),
    }


def test_an_upgrade_gives_each_node_back_before_it_takes_the_next():
    objects = A, B, running("web", "ab"), budget("web", minAvailable=1)
    assert outcome(check_drain(cluster(*objects), ["a", "b"])) == ("stuck", "budget")
    assert outcome(check_drain(cluster(*objects), ["a", "b"], one_at_a_time=True)) == ("safe",)
    # Without the budget, both pods are on b when its turn comes.
    assert outcome(check_drain(cluster(*objects[:-1]), ["a", "b"], one_at_a_time=True)) == ("degraded", "down")


@pytest.mark.parametrize("names", [("large", "small"), ("z-large", "small")])
def test_a_small_pod_may_come_first_and_take_a_large_ones_only_place(names):
    nodes = A, node("b", "3"), node("c", "1"), node("home", "4")
    workloads = running(names[0], ["a", "home"], cpu="3"), running(names[1], ["a", "home"], cpu="1")
    (check,) = check_drain(cluster(*nodes, *workloads), ["a"]).checks
    assert (check.verdict, check.findings[-1].code) == ("degraded", "chance")


@pytest.mark.parametrize("seed", range(4))
def test_an_old_pod_may_be_gone_before_the_scheduler_sees_the_next_new_one(seed):
    """Seen on a real control plane: `api` ends up on three nodes, and `web` has no room on the fourth."""
    nodes = node("a", "4"), node("b", "3"), node("c", "4"), node("d", "3")
    rolling = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}}
    workloads = (
        running("api", "bbdd", cpu="1100m", priorityClassName="high", extra=rolling, **APART),
        running("web", "acc", cpu="1200m"),
        running("db", "abd", kind="StatefulSet", cpu="800m"),
        running("proxy", "ac", cpu="500m"),
        [budget("proxy", minAvailable=2), budget("db", minAvailable=2)],
    )
    assert check_rollout(cluster(*nodes, HIGH, *workloads, seed=seed), "api").verdict == "degraded"


def test_priority_does_not_help_a_pod_that_comes_second():
    nodes = A, node("b", "3"), node("c", "1"), node("home", "4")
    large = running("large", ["a", "home"], cpu="3", priorityClassName="high", preemptionPolicy="Never")
    never = HIGH | {"preemptionPolicy": "Never"}
    assert (
        check_drain(cluster(*nodes, never, large, running("small", ["a", "home"], cpu="1")), ["a"]).verdict
        == "degraded"
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_tie_that_may_go_either_way_counts_as_lost(seed):
    """`first` has the higher priority, and b and c are alike to it. `second` can use only b."""
    nodes = node("a", "2"), node("b", "1", labels={"disk": "ssd"}), node("c", "1"), node("home", "2")
    first = running("first", ["a", "home"], cpu="1", priorityClassName="high")
    second = running("second", ["a", "home"], cpu="1", nodeSelector={"disk": "ssd"})
    assert check_drain(cluster(*nodes, HIGH, first, second, seed=seed), ["a"]).verdict == "degraded"


def control_plane(on):
    doc = pod(f"etcd-{on}", on=on, namespace="kube-system", labels={"component": "etcd"})
    return doc | {"metadata": doc["metadata"] | {"annotations": {"kubernetes.io/config.mirror": "x"}}}


FOR_EVER = {"tolerations": [{"key": "node.kubernetes.io/unreachable", "operator": "Exists"}]}
OUTAGES = {
    "the other zone has room": ([running("web", "ab")], ("safe",)),
    "budgets do not apply": ([running("web", "ab"), budget("web", maxUnavailable=0)], ("safe",)),
    "no room": ([workload("web", 3, cpu="3")], ("degraded", "short")),
    "the dead zone still counts for spreading": (
        [workload("web", 4, topologySpreadConstraints=[spread("web")])],
        ("degraded", "short"),
    ),
    "a StatefulSet's pod is not replaced": ([workload("web", 3, kind="StatefulSet", **APART)], ("degraded", "short")),
    "a pod that tolerates it is never evicted": ([running("web", "ab", **FOR_EVER)], ("degraded", "short")),
    "a DaemonSet loses nothing": ([workload("agent", kind="DaemonSet")], ("safe",)),
    "etcd keeps its quorum": ([*map(control_plane, "abc")], ("safe",)),
    "etcd loses it": ([*map(control_plane, "ab")], ("degraded", "control-plane")),
}


@pytest.mark.parametrize(("objects", "expected"), named(OUTAGES))
def test_outage(objects, expected):
    assert outcome(check_outage(cluster(A, B, C, *objects), f"{ZONE}=east")) == expected


def test_an_outage_says_for_how_long_and_lists_the_workloads_at_zero_first():
    evictable = {"tolerations": [FOR_EVER["tolerations"][0] | {"effect": "NoExecute", "tolerationSeconds": 300}]}
    objects = running("api", "ab", **evictable), running("web", "a", **evictable), disk(zone="east")
    (check,) = check_outage(
        cluster(A, B, *objects, running("zdb", "a", **USES_DISK, **evictable)), f"{ZONE}=east"
    ).checks
    counts = [
        (impact.workload.rpartition("/")[2], impact.before, impact.lowest, impact.after) for impact in check.workloads
    ]
    assert counts == [("zdb", 1, 0, 0), ("web", 1, 0, 1), ("api", 2, 1, 2)]
    messages = {finding.code: finding.message for finding in check.findings}
    assert "web has no Ready pod for 6 min" in messages["down"]  # 50 s to notice, and 300 s of toleration
    assert "zdb: volume data" in messages["pinned"]


ROLLOUTS = {
    "room to surge": ([A, B, running("web", "ab")], ("safe",)),
    "a lone replica surges": ([A, running("web", "a")], ("safe",)),
    "a replica on every node": ([A, B, running("web", "ab", **APART)], ("stuck", "stuck")),
    "no room to surge": ([A, running("web", "aa", cpu="2")], ("stuck", "stuck")),
    "no quota to surge": ([A, running("web", "aa"), quota({"pods": "2"})], ("stuck", "stuck")),
    "no need to surge": (
        [A, running("web", "aa", cpu="2", extra=NO_SURGE), quota({"pods": "2"})],
        ("safe", "quota-full"),
    ),
    "a Pending pod takes the freed room": (
        [A, running("web", "aa", cpu="2", extra=NO_SURGE), pod("waiting", "2")],
        ("stuck", "stuck"),
    ),
    "Recreate": ([A, running("web", "aa", extra={"strategy": {"type": "Recreate"}})], ("degraded", "down")),
    "a StatefulSet goes one by one": ([A, running("web", "aa", kind="StatefulSet")], ("safe",)),
    "a lone StatefulSet pod": ([A, running("web", "a", kind="StatefulSet")], ("degraded", "down")),
    "a DaemonSet": ([A, B, running("web", "ab", kind="DaemonSet")], ("safe",)),
    "a DaemonSet with a node down": ([not_ready(A), B, running("web", "ab", kind="DaemonSet")], ("stuck", "stuck")),
    "a ReadWriteOnce disk": ([A, B, disk(), running("web", "a", cpu="1", **USES_DISK)], ("stuck", "stuck")),
    "the surge preempts": (
        [A, HIGH, running("web", "a", cpu="2", priorityClassName="high"), pod("victim", "2", on="a")],
        ("degraded", "lost"),
    ),
    "stuck only at the HPA maximum": ([A, B, running("web", "a", **APART), autoscaler("web", 2)], ("stuck", "stuck")),
    "a huge HPA maximum": ([A, running("web", "a"), autoscaler("web", 10**9)], ("stuck", "stuck")),
    "fine at the HPA maximum": ([A, running("web", "a"), autoscaler("web", 5)], ("safe", "hpa-maximum")),
    "paused": ([A, running("web", "a", extra={"paused": True})], ("stuck", "paused")),
    "OnDelete": (
        [A, running("web", "aa", kind="StatefulSet", extra={"updateStrategy": {"type": "OnDelete"}})],
        ("unknown", "on-delete"),
    ),
    "a pod that is not Ready now": ([A, with_last_unready(running("web", "aa"))], ("unknown", "unready")),
    "only its pods were dumped": ([A, running("web", "aa")[1:]], ("unknown", "missing-owner")),
    "no nodes": ([workload("web", 2)], ("unknown", "no-nodes")),
}


@pytest.mark.parametrize(("objects", "expected"), named(ROLLOUTS))
def test_restart(objects, expected):
    assert outcome(check_rollout(cluster(*objects), "web")) == expected


def test_a_stuck_rollout_shows_its_steps():
    """With ten replicas, Kubernetes stops at 8 old and 5 new pods if no new one becomes Ready."""
    (check,) = check_rollout(cluster(A, running("web", "a" * 10), workload("web", cpu="9")), "web").checks
    assert (check.subject, check.verdict) == ("change to Deployment default/web", "stuck")
    assert [(s.old, s.new, s.ready, s.pending) for s in (check.steps[0], check.steps[-1])] == [
        (10, 0, 10, 0),
        (8, 5, 8, 5),
    ]


@pytest.mark.parametrize(
    ("objects", "setting", "then"),
    named(
        {
            "anti-affinity": ([A, B, running("web", "ab", **APART)], "maxUnavailable: 1", "safe"),
            "quota": ([A, running("web", "aa"), quota({"pods": "2"})], "maxUnavailable: 1", "safe"),
            "disk": ([A, B, disk(), running("web", "a", cpu="1", **USES_DISK)], "no Ready pod", "degraded"),
        }
    ),
)
def test_the_offered_command_frees_the_rollout(objects, setting, then):
    loaded = cluster(*objects)
    finding = check_rollout(loaded, "web").checks[0].findings[0]
    assert setting in finding.hint
    words = shlex.split(finding.command)
    assert words[:6] == ["kubectl", "-n", "default", "patch", "deployment/web", "--type=merge"]
    doc = codec.document(loaded.cluster.get("Deployment", "default/web"))
    loaded.server.update(merge_patch(doc, json.loads(words[-1])))
    loaded.settle()
    assert check_rollout(loaded, "web").verdict == then


@pytest.mark.parametrize(("keys", "skewed"), [([], True), (["pod-template-hash"], False)])
def test_old_pods_skew_the_spread_unless_it_goes_by_revision(keys, skewed):
    """Both old pods are in the west, so both new ones may go east before the old ones are removed."""
    rule = {"topologySpreadConstraints": [spread("web", matchLabelKeys=keys)]}
    surge = {"strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}}
    (check,) = check_rollout(cluster(A, B, running("web", "bb"), workload("web", extra=surge, **rule)), "web").checks
    assert (check.verdict, "skewed" in [finding.code for finding in check.findings]) == ("safe", skewed)


CHANGES = {
    "the change sticks, though a restart of its result would not": (
        [A, B, running("web", "ab", cpu="3"), workload("web", cpu="1500m")],
        "stuck",
    ),
    "the change frees the rollout": ([A, B, running("web", "ab", cpu="3"), workload("web", cpu="1")], "safe"),
    "more replicas than fit": ([A, running("web", "a", cpu="1"), workload("web", 5, cpu="1")], "stuck"),
    "fewer replicas": ([A, running("web", "aaa"), workload("web", 1)], "safe"),
    "no replicas": ([A, running("web", "aaa"), workload("web", 0)], "safe"),
    "a new workload with no room": ([A, running("old", "a", cpu="3"), workload("web", 1, cpu="2")], "stuck"),
    "the old pods leave no room at the HPA maximum": (
        [A, running("web", "a", cpu="2"), autoscaler("web", 2), workload("web", cpu="1")],
        "stuck",
    ),
}


@pytest.mark.parametrize(("objects", "verdict"), named(CHANGES))
def test_change(objects, verdict):
    (check,) = check_rollout(cluster(*objects), "deploy/web").checks
    assert (check.subject, check.verdict) == ("change to Deployment default/web", verdict)


def test_a_change_to_a_stateful_set_is_also_judged_at_its_maximum():
    scaler = autoscaler("web", 4)
    scaler["spec"]["scaleTargetRef"]["kind"] = "StatefulSet"
    change = workload("web", kind="StatefulSet", cpu="2")
    (check,) = check_rollout(
        cluster(A, running("web", "aa", kind="StatefulSet", cpu="1"), scaler, change), "web"
    ).checks
    assert (check.verdict, check.summary.partition(",")[0]) == ("stuck", "at the HPA maximum of 4")


def test_the_victim_that_has_waited_longest_may_not_get_the_freed_room():
    """As seen on a real control plane: db's pod can return only to the east, and api's takes the place first."""
    nodes, size = (A, B, node("c", "2", zone="east"), node("d", zone="west")), {"cpu": "1100m"}
    api = running("api", "abd", **size), budget("api", minAvailable="60%")
    db = running("db", "bcad", kind="StatefulSet", topologySpreadConstraints=[spread("db")], **size)
    rule = [spread("web", "kubernetes.io/hostname")]
    web = running("web", "abd", priorityClassName="high", topologySpreadConstraints=rule, **size)
    loaded = cluster(*nodes, HIGH, *api, db, budget("db", maxUnavailable=1), web)
    assert outcome(check_rollout(loaded, "web")) == ("degraded", "short")


def test_pods_that_are_slow_to_stop_make_a_rollout_preempt():
    """There is room for two extra pods. The third new one comes while the first two old ones may still be there."""
    web = running("web", "aaa", cpu="1", priorityClassName="high")
    (check,) = check_rollout(cluster(node("a", "6"), HIGH, web, pod("victim", "1", on="a")), "web").checks
    assert [finding.code for finding in check.findings] == ["lost", "chance"]


@pytest.mark.parametrize("homes", ["ab", "ba"])
def test_either_old_pod_may_be_the_first_to_go(homes):
    """The new pods need a. If the old pod on b goes first, the one on a never makes room."""
    web = running("web", homes, cpu="4", extra=NO_SURGE)
    change = workload("web", cpu="2", nodeSelector={ZONE: "east"})
    assert check_rollout(cluster(A, B, web, change), "web").verdict == "stuck"


def test_a_change_may_hold_more_than_rollouts():
    spec = {"template": {"spec": pod_spec("9", restartPolicy="Never")}}
    added = obj("batch/v1", "Job", "migrate", spec=spec), pod("test"), obj("x.io/v1", "Db", "db", spec={"replicas": 3})
    checks = check_all(cluster(dumped(A) | {"status": {"allocatable": A["status"]["capacity"]}}, *added)).checks
    assert {check.subject: check.verdict for check in checks if check.kind == "rollout"} == {
        "change to Db db": "unknown",
        "change to Job default/migrate": "stuck",
        "change to Pod default/test": "safe",
    }


def test_applying_what_runs_already_is_no_change():
    (check,) = check_rollout(cluster(A, running("web", "aa", cpu="2"), workload("web", 2, cpu="2")), "web").checks
    assert (check.subject, check.verdict) == ("Deployment default/web", "stuck")


def test_all_checks_judge_the_change_and_then_its_result():
    answer = check_all(cluster(A, B, running("web", "ab"), workload("web", cpu="3")))
    assert [(check.kind, check.subject, check.verdict) for check in answer.checks] == [
        ("rollout", "change to Deployment default/web", "safe"),
        ("lint", "all objects", "safe"),
        ("outage", f"{ZONE}=east", "degraded"),
        ("outage", f"{ZONE}=west", "degraded"),
        ("drain", "a", "degraded"),
        ("drain", "b", "degraded"),
        ("rollout", "Deployment default/web", "stuck"),
    ]


@pytest.mark.parametrize("seed", range(2))
def test_checks_leave_no_trace_so_their_order_does_not_matter(seed):
    random = Random(seed)
    objects = [HIGH, *(node(f"n{i}", zone=f"z{i % 2}") for i in range(4)), workload("agent", kind="DaemonSet")]
    for name in ("web", "api", "db"):
        rules = [{}, {"affinity": apart(term(name))}, {"priorityClassName": "high"}]
        kind, cpu = "StatefulSet" if name == "db" else "Deployment", f"{random.randint(5, 18)}00m"
        objects += [workload(name, 3, kind=kind, cpu=cpu, **random.choice(rules)), budget(name, maxUnavailable=1)]
    loaded = cluster(*objects)
    before = {(found.kind, found.key): found for found in loaded.cluster}

    answer = check_all(loaded)

    assert {(found.kind, found.key): found for found in loaded.cluster} == before
    assert check_all(loaded, mapper=lambda function, items: map(function, reversed(items))) == answer
    assert check_all(loaded, mapper=lambda function, items: forked_map(function, items, 2)) == answer
