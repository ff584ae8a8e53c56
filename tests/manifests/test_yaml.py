"""YAML means to moorage what it means to kubectl, in both directions."""

import json
import subprocess

import pytest

from moorage.live.sandbox.processes import find_binaries
from moorage.manifests.writer import to_json, to_yaml

HEAD = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a}\n"
VALUES = {
    **dict.fromkeys(("y", "Yes", "ON", "True"), True),
    **dict.fromkeys(("n", "no", "Off", "FALSE"), False),
    **dict.fromkeys(("~", "null", "NULL", ""), None),
    **dict.fromkeys(("0644", "0o644", "0x1A4", "4_2_0", "+420", "420.0", "4.2e2", "!!int '420'"), 420),
    **{text: text for text in ("12:30", "2025-01-31", "2025-01-31T09:30:00Z", "yEs", "1.2.3", "1e999", "0x", "_1")},
    "08": 8,
    "-0b11": -3,
    "1e3": 1000,
    ".5": 0.5,
    "12345e6": 12345000000,
    "'yes'": "yes",
    "!!str 1": "1",
    "!!binary aGk=": "hi",
    "{1: a, on: b, 1.5: c, 'no': d}": {"1": "a", "true": "b", "1.5": "c", "no": "d"},
    "{a: 1, <<: {a: 2, b: 2}, b: 3}": {"a": 2, "b": 3},
    "{<<: [{a: 1}, {a: 2, b: 2}]}": {"a": 1, "b": 2},
    "{'<<': {a: 1}}": {"<<": {"a": 1}},
    "[&x {a: 1}, *x, &x 2, *x]": [{"a": 1}, {"a": 1}, 2, 2],
}
DOCUMENT = HEAD + "spec:\n" + "".join(f"- {text}\n" for text in VALUES)
STRINGS = [
    "y",
    "n",
    "1e3",
    "0o644",
    "08",
    "",
    " a",
    "a: b",
    "a #b",
    "#",
    "null",
    "1.0",
    "12:30",
    "2025-01-31",
    "é",
    "-",
]
PRINTED = {
    "strings": [*STRINGS, "two\nlines", "kept\n\n", "<a&b>", "bell\a", "'", '"', "a long sentence " * 9 + "ends"],
    "keys": dict.fromkeys(("a10", "a9", "B", "a", "_z", "a-b", "aB", "a/b", "1", "on"), 1),
    "others": [None, True, 1.5, -3, {}, [], [[1, 2], {"a": [{}]}]],
}


def kubectl(text, output):
    command = [find_binaries("kubectl")["kubectl"], "patch", "--local", "-f-", "--type=merge", "-p{}", "-o", output]
    return subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=True).stdout


@pytest.mark.parametrize("text", VALUES)
def test_values(read, text):
    reading = read(f"{HEAD}spec: {text}\n")

    assert json.dumps(reading.manifests[0].document()["spec"]) == json.dumps(VALUES[text])
    assert reading.warnings == []


def test_the_last_of_a_repeated_key_counts(read):
    text = f"{HEAD}spec:\n  a: 1\n  a: 2\n"

    reading = read(text)

    assert (reading.manifests[0].document()["spec"], [w.at.line for w in reading.warnings]) == ({"a": 2}, [6])
    assert read(text, strict=True).errors == reading.warnings


def test_what_is_written_reads_back_the_same_and_cannot_steer_a_terminal(read):
    doc = read(HEAD).manifests[0].document() | {"spec": PRINTED | {"<<": "\x1b[2J\x9b\u202e"}}

    for text in to_yaml(doc), to_json(doc):
        assert read(text).manifests[0].document() == doc
        assert not set(text) & set("\a\x1b\x9b\u202e")


@pytest.mark.kubernetes
def test_kubectl_reads_the_same_values():
    assert json.loads(kubectl(DOCUMENT, "json"))["spec"] == list(VALUES.values())


@pytest.mark.kubernetes
@pytest.mark.parametrize(("output", "write"), [("yaml", to_yaml), ("json", to_json)])
def test_kubectl_prints_the_same_text(read, output, write):
    doc = read(HEAD).manifests[0].document() | {"spec": PRINTED}

    assert write(doc) == kubectl(json.dumps(doc), output)
