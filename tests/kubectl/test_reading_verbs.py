"""get, describe and events on the simulated cluster. Their layout is compared with kubectl's in another file."""

from pathlib import Path

import pytest
from kubectl.sim_commands import apply, sim

from moorage.kubectl.shown import duration


def rows(line):
    return [row.split() for row in sim(f"{line} --no-headers").out.splitlines()]


@pytest.fixture
def web():
    """Two replicas run, and the third does not fit."""
    sim("init --nodes 2x1cpu,4Gi")
    container = {"name": "main", "image": "nginx", "resources": {"requests": {"cpu": "600m"}}}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}}
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    apply({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    sim("advance 185s")


def test_tables_show_what_the_simulation_did(web):
    pods = rows("get pods -o wide --sort-by .spec.nodeName")

    assert [(*pod[1:5], pod[6]) for pod in pods] == [
        ("0/1", "Pending", "0", "3m5s", "<none>"),
        ("1/1", "Running", "0", "3m5s", "node-1"),
        ("1/1", "Running", "0", "3m5s", "node-2"),
    ]
    assert rows("get deploy") == [["web", "2/3", "3", "2", "3m5s"]]


def test_descriptions_and_events_say_why_a_pod_is_pending(web):
    why = "0/2 nodes are available: 2 Insufficient cpu."

    for line in "describe pod web", "events --types=Warning", "get events --field-selector reason=FailedScheduling":
        assert why in sim(line).out
    assert "600m (60%)" in sim("describe node node-1").out
    assert "(3/3 replicas created)" in sim("describe deploy/web").out.partition("NewReplicaSet:")[2]


def test_every_kind_can_be_listed_and_described():
    sim(f"init -f {Path(__file__).with_name('showcase.yaml')}")

    for kind in sim("api-resources -o name").out.split():
        names = [line.partition("/")[2] for line in sim(f"get {kind} -A -o name").out.split()]
        table, description = sim(f"get {kind} -A -o wide").out, sim(f"describe {kind} -A").out
        assert all(name in table and name in description for name in names)


def test_a_custom_kind_is_known_by_the_names_of_its_definition():
    names = {"kind": "Cactus", "plural": "cacti", "shortNames": ["ca"]}
    spec = {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [{"name": "v1"}]}
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    cactus = {"apiVersion": "example.com/v1", "kind": "Cactus", "metadata": {"name": "tall"}, "spec": {"maxArms": 2}}
    apply(definition | {"metadata": {"name": "cacti.example.com"}}, cactus)

    assert {sim(f"get {word} -o name").out for word in ("ca", "cacti.example.com", "Cactus/tall")} == {
        "cactus.example.com/tall\n"
    }
    assert "  Max Arms:  2\n" in sim("describe ca tall").out


def test_a_description_hides_a_secret():
    apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"password": "aHVudGVyMg=="}})

    description = sim("describe secret db").out

    assert "password:  7 bytes" in description and "aHVudGVyMg" not in description


def test_files_name_objects_and_hold_templates(web, tmp_path):
    (tmp_path / "node.yaml").write_text("{apiVersion: v1, kind: Node, metadata: {name: node-2}}")
    (tmp_path / "path").write_text("{.metadata.name}")
    (tmp_path / "columns").write_text("NAME CPU\nmetadata.name .status.capacity.cpu\n")

    assert sim(f"get -f {tmp_path}/node.yaml -o jsonpath-file={tmp_path}/path").out == "node-2"
    assert rows(f"get nodes -o custom-columns-file={tmp_path}/columns") == [["node-1", "1"], ["node-2", "1"]]


def test_a_go_template_is_refused_with_an_alternative():
    assert "jsonpath" in sim("get pods -o go-template={{.kind}}", code=1).err


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (119, "119s"),
        (120, "2m"),
        (599, "9m59s"),
        (10799, "179m"),
        (10860, "3h1m"),
        (47 * 3600, "47h"),
        (49 * 3600, "2d1h"),
    ],
)
def test_durations(seconds, text):
    assert duration(seconds) == text
