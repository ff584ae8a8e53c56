"""Each mistake gets its line and a suggestion."""

import gzip
import json

import pytest

from moorage.api.problems import InputError
from moorage.manifests import json_text, limits
from moorage.manifests.objects import WALKS_BEFORE_SCREEN
from moorage.manifests.reader import manifest_of, read_manifests

HEAD = "apiVersion: v1\nkind: Pod\n"
POD = f"{HEAD}metadata: {{name: a}}\n"
CONTAINER = f"{POD}spec:\n  containers:\n  - name: main\n"
TERM = f"{POD}spec:\n  topologySpreadConstraints:\n  - labelSelector:\n"

# The text, then the line, some of the message and some of the hint.
ERRORS = {
    "apiversion": (POD.replace("apiVersion", "apiversion"), 1, '"apiversion"', '"apiVersion"'),
    "no apiVersion": ("kind: Job\nmetadata: {name: a}\n", 1, "no apiVersion", "batch/v1"),
    "no kind": ("apiVersion: v1\nmetadata: {name: a}\n", 1, "no kind", "right file"),
    "no name": (f"{HEAD}metadata: {{}}\n", 3, "no metadata.name", '"name:"'),
    "wrong group": (POD.replace("Pod", "Deployment"), 1, "no Deployment", "apps/v1"),
    "misspelt group": ("apiVersion: app/v1\nkind: DaemonSet\nmetadata: {name: a}\n", 1, "no DaemonSet", "apps/v1"),
    "lower-case kind": (POD.replace("Pod", "pod"), 2, '"pod"', '"Pod"'),
    "full-width kind": (POD.replace("Pod", "\uff30\uff4f\uff44"), 2, "no kind", '"Pod"'),
    "no-break space": (POD.replace(" ", "\xa0", 1), 1, "no-break", "plain space"),
    "comment in json": ('// saved today\n{\n"kind": "Pod"}', 1, "comment", "#"),
    "tab": (f"{HEAD}metadata:\n\tname: a\n", 4, "tab", "spaces"),
    "no space, alone": (f"{HEAD}metadata:\n  name:nginx\n", 3, "must be a mapping", '"name: nginx"'),
    "no space, first": (f"{HEAD}metadata:\n  name:nginx\n  namespace: a\n", 4, "no space", "key: value"),
    "no space, last": (f"{HEAD}metadata:\n  namespace: a\n  name:nginx\nspec: {{}}\n", 5, "no space", "key: value"),
    "selector as a list": (f"{TERM}    - matchLabels: {{a: b}}\n", 6, "not a list", 'remove the "- "'),
    "list as a mapping": (f"{POD}spec:\n  containers:\n    name: a\n", 5, "must be a list", '"- "'),
    "1GB": (f"{CONTAINER}    resources:\n      limits: {{memory: 1GB}}\n", 8, "not a quantity", '"1Gi"'),
    "1K": (f"{CONTAINER}    resources:\n      limits: {{memory: 1K}}\n", 8, "not a quantity", '"1k"'),
    "number as a label": (f"{HEAD}metadata:\n  name: a\n  labels:\n    v: 1.5\n", 6, "the number 1.5", "quotes"),
    "yes as a value": (f"{POD}spec:\n  nodeSelector: {{ssd: yes}}\n", 5, "the boolean true", "quotes"),
    "quoted number": (f'{POD}spec:\n  priority: "3"\n', 5, "whole number", "remove the quotes"),
    "too large a number": (f"{POD}spec:\n  priority: 2147483648\n", 5, "out of range", "2147483647"),
    "bad time": (f"{POD}status:\n  startTime: 2025-02-30T00:00:00Z\n", 5, "not a time", "2025-01-31T"),
    "bad time, other kind": (
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n  creationTimestamp: now\n",
        *(5, "not a time", "2025-01-31T"),
    ),
    "placeholder as a value": (f"{CONTAINER}    image: {{{{ .Values.image }}}}\n", 7, "{{ }}", "helm template"),
    "placeholder in a value": (f"{CONTAINER}    image: {{{{ .image }}}}:1\n", 7, "{{ }}", "helm template"),
    "placeholder as a line": (f"{{{{- if .on }}}}\n{POD}", 1, "{{ }}", "helm template"),
    "variable": (f"{POD}spec:\n  priority: ${{PRIORITY}}\n", 5, "whole number", "envsubst"),
    "missing separator": (POD + POD, 6, "two objects", "---"),
    "unknown alias": (f"{POD}spec: *base\n", 4, "&base", "quotes"),
    "alias inside its anchor": (f"{POD}spec: &a {{overhead: *a}}\n", 4, "&a", "quotes"),
    "open quote": (f'{POD}spec:\n  hostname: "a\n  priority: 1\n', 5, "invalid YAML", "close the quote"),
    "merge conflict": (f"{POD}<<<<<<< HEAD\nspec: {{}}\n", 4, "merge conflict", "markers"),
    "colour codes": (f"{POD}\x1b[0m\n", 4, "control character", "colour"),
    "infinity": (f"{POD}spec: {{priority: .inf}}\n", 4, "not a number", "quotes"),
    "a table": ("NAME   READY\nweb    1/1\n", 1, "expected an object", "-o yaml"),
    "a refusal": ('{"apiVersion": "v1", "kind": "Status", "message": "forbidden"}', 1, "forbidden", "again"),
    "json without a comma": ('{\n"apiVersion": "v1"\n"kind": "Pod"}', 3, "invalid JSON", "comma"),
    "json cut short": ('{"items": [\n{"kind": "Pod",\n', 2, "ends too early", "cut short"),
}

UNKNOWN_FIELDS = {
    "misspelt": (f"{POD}spec:\n  toleration: []\n", 5, 'did you mean "tolerations"?'),
    "too deep": (f"{CONTAINER}    nodeSelector: {{a: b}}\n", 7, '"nodeSelector" belongs in spec'),
    "too shallow": (f"{CONTAINER}    limits: {{}}\n", 7, '"limits" belongs in spec.containers[0].resources'),
    "beside its list": (f"{POD}spec:\n  image: a\n", 5, '"image" belongs in spec.containers[]'),
    "outside the template": (
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\nspec:\n  affinity: {}\n",
        *(5, '"affinity" belongs in spec.template.spec'),
    ),
    "labels as a selector": (f"{TERM}      app: web\n", 7, "labels go under matchLabels"),
}


@pytest.mark.parametrize("case", ERRORS)
def test_an_error_has_a_line_and_a_suggestion(read, case):
    text, line, message, hint = ERRORS[case]

    reading = read(text)

    assert (reading.manifests, [error.at.line for error in reading.errors][:1]) == ([], [line])
    assert message in reading.errors[0].message
    assert hint in reading.errors[0].hint


@pytest.mark.parametrize("case", UNKNOWN_FIELDS)
def test_an_unknown_field_is_a_warning_unless_strict_or_dumped(read, case):
    text, line, hint = UNKNOWN_FIELDS[case]

    lenient, strict = read(text), read(text, strict=True)
    dumped = read(text.replace("{name: a}", "{name: a, uid: x}"), strict=True)

    assert [(warning.at.line, warning.hint) for warning in lenient.warnings] == [(line, hint)]
    assert (len(lenient.manifests), strict.manifests, strict.errors) == (1, [], lenient.warnings)
    assert (len(dumped.manifests), dumped.warnings, dumped.errors) == (1, [], [])


def test_all_mistakes_of_all_files_are_found_in_one_run_and_listed_by_line(tmp_path):
    texts = [ERRORS[case][0] for case in ("1GB", "tab", "apiversion")]
    (path := tmp_path / "a.yaml").write_text("---\n".join([*texts, POD]))

    reading = read_manifests([path, tmp_path / "a.yml"])

    assert [error.at.line for error in reading.errors] == [8, 13, 15, None]
    assert (len(reading.manifests), reading.errors[-1].hint) == (1, f'did you mean "{path}"?')


def test_one_page_of_a_list_is_said_to_be_incomplete(read):
    reading = read('{"kind": "PodList", "apiVersion": "v1", "metadata": {"continue": "abc"}, "items": []}')

    assert [warning.code for warning in reading.warnings] == ["partial-list"]


def pods(count, memory="1Gi", **metadata):
    spec = {"containers": [{"name": 'a "[name]"', "resources": {"limits": {"memory": memory}}}]}
    return [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"p{n}", **metadata}, "spec": spec}
        for n in range(count)
    ]


@pytest.mark.parametrize("metadata", [{}, {"uid": "x"}], ids=["hand-written", "dumped"])
@pytest.mark.parametrize("indent", [None, 2], ids=["one line", "indented"])
@pytest.mark.parametrize("prefix", ["", "---\n"], ids=["json", "yaml"])
def test_mistakes_far_into_a_list_are_located(read, metadata, indent, prefix):
    sound = pods(3 * WALKS_BEFORE_SCREEN, **metadata)
    text = prefix + json.dumps({"items": sound + pods(3, "1GB", **metadata), "kind": "List"}, indent=indent)

    reading = read(text)

    assert (len(reading.manifests), len({error.at for error in reading.errors})) == (len(sound), 3)
    for _, line, column in (error.at for error in reading.errors):
        assert text.split("\n")[line - 1][column - 1 :].startswith('"memory": "1GB"')


def test_locating_many_problems_splits_the_list_once(read, monkeypatch):
    text, sizes, split = json.dumps({"items": pods(300, "1GB")}), [], json_text._container
    monkeypatch.setattr(json_text, "_container", lambda part: sizes.append(len(part)) or split(part))

    assert len(read(text).errors) == 300
    assert sum(sizes) < 10 * len(text)


def test_a_path_is_located_as_far_as_it_exists(read):
    (manifest,) = read(f"# a comment\n{CONTAINER}").manifests

    assert manifest.locate(("spec", "containers", 0, "resources", "limits"))[1:] == (7, 5)


def test_problems_beyond_the_limit_are_counted(read):
    errors = read(json.dumps(pods(limits.PROBLEMS + 7, "1GB"))).errors

    assert (len(errors), errors[-1].message) == (limits.PROBLEMS + 1, "and 7 more")


def nested(depth):
    return "[" * depth + "]" * depth


CUSTOM = '{"apiVersion": "a.b/v1", "kind": "C", "metadata": {"name": "a"}, "spec": %s}'
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2000))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(CUSTOM % nested(limits.DEPTH), "nested", id="json just too deep"),
        pytest.param(CUSTOM % ('["]\\"]",' * 300 + "0" + "]" * 300), "nested", id="depth hidden by strings"),
        pytest.param(CUSTOM % nested(100_000), "nested", id="json far too deep"),
        pytest.param(f"a: {nested(100_000)}", "nested", id="yaml far too deep"),
        pytest.param('{"items": [' * 150 + "]}" * 150, "nested", id="lists in lists"),
        pytest.param(CHAIN, "nested", id="depth through aliases"),
        pytest.param(BOMB, "aliases expand", id="alias bomb"),
        pytest.param(f"big: &a {'x' * 10**5}\nitems:\n" + "- *a\n" * 10**4, "aliases expand", id="many aliases"),
        pytest.param(gzip.compress(b" " * limits.MIB) * 100, "unpacks to more than", id="gzip bomb"),
        pytest.param(gzip.compress(POD.encode())[:-9], "cut short", id="damaged gzip"),
        pytest.param(b"PK\3\4\0\0\0", "not a text file", id="an archive"),
    ],
)
def test_input_past_a_limit_is_refused(read, content, message):
    reading = read(content)

    assert (reading.manifests, [message in error.message for error in reading.errors]) == ([], [True])


@pytest.mark.parametrize("prefix", ["", "---\n"], ids=["json", "yaml"])
def test_nesting_up_to_the_limit_is_read(read, prefix):
    (manifest,) = read(prefix + CUSTOM % nested(limits.DEPTH - 1)).manifests

    assert json.dumps(manifest.document()["spec"]) == nested(limits.DEPTH - 1)


@pytest.mark.parametrize("limit", ["FILE_BYTES", "OBJECT_BYTES"])
def test_too_large_a_file_or_object_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 20)

    assert [error.code for error in read(POD).errors] == ["limit"]


def test_an_object_from_no_file_with_unreadable_metadata_is_an_input_error():
    with pytest.raises(InputError) as raised:
        manifest_of({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "uid": 7}}, "the stored cluster")
    (problem,) = raised.value.problems
    assert problem.at.file == "the stored cluster"
    assert "metadata.uid" in problem.message
