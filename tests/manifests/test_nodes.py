import pytest

from moorage.api import codec
from moorage.api.problems import InputError
from moorage.manifests.nodes import made_up_nodes


def nodes(*specs, zones=None):
    return [codec.from_document(doc) for doc in made_up_nodes(specs, zones)]


def test_a_plain_node_has_the_usual_labels_and_room_for_110_pods():
    (node,) = nodes("1x4cpu,16Gi")

    assert node.labels == {
        "kubernetes.io/hostname": "node-1",
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    }
    assert node.status.allocatable == {"cpu": "4", "memory": "16Gi", "pods": "110", "ephemeral-storage": "100Gi"}
    assert node.ready


def test_names_are_unique_and_zones_are_dealt_out_over_all_descriptions():
    made = nodes("2x4cpu,16Gi", "1x8cpu,64Gi,name=big", "2x2cpu,8Gi", zones=3)

    assert [f"{node.name} {node.zone}" for node in made] == [
        *("node-1 zone-a", "node-2 zone-b", "big-1 zone-c", "node-3 zone-a", "node-4 zone-b")
    ]


def test_options():
    (node,) = nodes(
        "1 x 1500mcpu, memory=2G, pods=8, nvidia.com/gpu=4, label:kubernetes.io/arch=arm64, label:spot,"
        "taint:gpu=a100:NoSchedule, taint:spot:PreferNoSchedule"
    )

    assert node.status.capacity.items() >= {"cpu": "1500m", "memory": "2G", "pods": "8", "nvidia.com/gpu": "4"}.items()
    assert (node.labels["kubernetes.io/arch"], node.labels["spot"]) == ("arm64", "")
    assert list(map(str, node.spec.taints)) == ["gpu=a100:NoSchedule", "spot:PreferNoSchedule"]


@pytest.mark.parametrize(
    ("spec", "zones", "said"),
    [
        ("4cpu,16Gi", None, "number of nodes"),
        ("0x4cpu,16Gi", None, "number of nodes"),
        ("3x4cpu", None, "no amount of memory"),
        ("3x4cpu,16GB", None, '"16Gi"'),
        ("3x4cpu,16", None, "give it a unit"),
        ("3x4cpu,16Gi,8cpu", None, "cpu twice"),
        ("3x4cpu,16Gi,gpu=1", None, "nvidia.com/gpu=4"),
        ("3x4cpu,16Gi,example.com/pool=gpu", None, "label:example.com/pool=gpu"),
        ("3x4cpu,16Gi,nvidia.com/gpu=0.5", None, "whole number"),
        ("3x4cpu,16Gi,taint:a=b:noschedule", None, '"NoSchedule"'),
        ("3x4cpu,16Gi,label:a=b c", None, "not a valid key and value"),
        ("3x4cpu,16Gi,name=Big", None, "lower-case"),
        ("1000000000x4cpu,16Gi", None, "limit is 100,000"),
        ("3x4cpu,16Gi", 0, "from 1 to 26"),
    ],
)
def test_a_mistake_is_explained(spec, zones, said):
    with pytest.raises(InputError) as refusal:
        nodes(spec, zones=zones)

    (problem,) = refusal.value.problems
    assert said in f"{problem.message} {problem.hint}"
