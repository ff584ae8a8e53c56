"""`moorage sim` in this process, on the test's own stored cluster."""

import io
import json
import shlex
from collections import Counter
from unittest import mock

from builders import moorage


def as_list(*objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def sim(line, stdin="", code=0):
    """Run a command line. Unless `code` is None, it must exit with that."""
    with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))):
        result = moorage("sim", *shlex.split(line))
    assert code in (None, result.code), f"{line}: {result}"
    return result


def apply(*objects, code=0):
    return sim("apply -f -", as_list(*objects), code)


def names(kind):
    return [line.partition("/")[2] for line in sim(f"get {kind} -o name").out.split()]


def placed(app):
    """Count an app's pods by node. None stands for Pending."""
    return Counter(pod["spec"].get("nodeName") for pod in sim(f"get pods -l app={app} -o json").json["items"])
