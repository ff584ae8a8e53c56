"""The example plugins, installed as a package of their own, offline and live."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from builders import node, pod, write

EXAMPLES = Path(__file__).parents[1] / "examples/plugins"
NODES = [node("large", "64", labels={"price": "0.4"}), node("cheap", labels={"price": "0.1"})]
PODS = [pod(f"p{index}", "500m") for index in range(4)]
CASES = pytest.mark.parametrize(
    ("config", "homes"), [("cost.yaml", ["cheap"] * 4), ("round-robin.yaml", ["cheap", "cheap", "large", "large"])]
)


@pytest.fixture(scope="module", autouse=True)
def _installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", target, EXAMPLES], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(target), prepend=":")
        yield


@CASES
def test_under_plan(tmp_path, config, homes):
    options = ["-f", write(tmp_path / "in.json", *NODES, *PODS), "--config", EXAMPLES / config, "-o", "json"]
    done = subprocess.run([sys.executable, "-m", "moorage", "plan", *options], capture_output=True, check=True)
    assert sorted(entry["node"] for entry in json.loads(done.stdout)["pods"]) == homes


@pytest.fixture(scope="module")
def plane(start_sandbox):
    sandbox = start_sandbox(scheduler="none", controllers=False, kubelets=False)
    sandbox.add_nodes(NODES)
    return sandbox


@pytest.mark.kubernetes
@CASES
def test_under_run(plane, eventually, config, homes):
    plane.api.delete("Pod", "default/", grace_period_s=0)
    plane.start_scheduler("moorage", yaml.safe_load((EXAMPLES / config).read_text()))
    plane.api.create_all(PODS)
    eventually(lambda: all("nodeName" in found["spec"] for found in plane.api.list("Pod")))
    assert sorted(found["spec"]["nodeName"] for found in plane.api.list("Pod")) == homes
