"""From the JSON values of a file to checked manifests: opening lists, naming kinds and checking fields."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import force_setattr

from moorage.api import codec
from moorage.api.kinds import KINDS, SCHEDULING_KINDS, qualified_kind
from moorage.api.meta import Document, Model
from moorage.api.problems import Location, Problem, closest
from moorage.manifests import hints, limits, schema, versions
from moorage.manifests.fields import UNKNOWN_FIELD, Finding, Walk, described
from moorage.manifests.json_text import is_too_deep
from moorage.manifests.manifest import Items, Manifest, Origin, Text, split
from moorage.manifests.screen import Screen

WALKS_BEFORE_SCREEN = 200

_CHECKED_KINDS = {kind.name for kind in SCHEDULING_KINDS}
_HEADER = {"apiVersion": "string", "kind": "string", "metadata": schema.OBJECT_META}
_NOT_OBJECTS = {
    "Kustomization": "render it first: kubectl kustomize FOLDER | moorage ... -f -",
    "KubeSchedulerConfiguration": "pass it with --config",
}


class _ListMeta(Model, frozen=True):
    next_page: str | None = msgspec.field(default=None, name="continue")


class _List(Model, frozen=True):
    api_version: str | None = None
    kind: str | None = None
    metadata: _ListMeta | None = None
    items: list[Raw] | msgspec.UnsetType | None = msgspec.UNSET


_list = msgspec.json.Decoder(_List | list[Raw]).decode


class Problems:
    """Lists problems up to a limit and counts the rest, which are then not even located."""

    def __init__(self) -> None:
        self._listed: list[Problem] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, problem: Callable[[], Problem]) -> None:
        self._count += 1
        if self._count <= limits.PROBLEMS:
            self._listed.append(problem())

    def listed(self) -> list[Problem]:
        rest = self._count - len(self._listed)
        return [*self._listed, Problem("more", f"and {rest:,} more")] if rest else self._listed


class _Kind:
    """What is the same for all objects with one apiVersion and kind, dumped or hand-written."""

    def __init__(self, api_version: str, kind: str, dumped: bool, strict: bool) -> None:
        self.name = qualified_kind(api_version, kind)
        self.mistake = versions.misspelling(api_version, kind)
        self.old = versions.is_old(api_version, kind)
        self.api_version = KINDS[kind].api_version if self.old else api_version
        checked = self.name in _CHECKED_KINDS or (strict and not dumped)
        self.type_name = (schema.type_of_kind(self.api_version, kind) if checked else None) or schema.ANY
        self.passed_over = self.type_name == schema.ANY and not self.mistake
        self.walks = 0
        self.screen: Screen | None = None


class ObjectReader:
    def __init__(self, *, strict: bool) -> None:
        self.strict = strict
        self.manifests: list[Manifest] = []
        self.warnings, self.errors = Problems(), Problems()
        self.documents = 0
        self._kinds: dict[tuple[str, str, bool], _Kind] = {}
        self._shared: dict[Any, Any] = {}

    def report(self, problem: Problem, is_error: bool) -> None:
        (self.errors if is_error else self.warnings).add(lambda: problem)

    def _found(self, origin: Origin, index: int, finding: Finding, is_error: bool = True) -> None:
        code, path, message, hint = finding
        problems = self.errors if is_error else self.warnings
        problems.add(lambda: Problem(code, message, origin.locate(index, path), hint))

    def read(self, text: Text, *, in_folder: bool) -> None:
        for index, raw in enumerate(text.values):
            if in_folder and not _may_be_manifest(raw):
                message = "passed over: it has no kind, so it is not a Kubernetes object"
                self._found(text, index, Finding("not-a-manifest", (), message), False)
                continue
            self.documents += 1
            if not self._open_list(raw, text, index, 0):
                self._read_object(raw, text, index, ("", ""), 0)

    def read_unchecked(self, text: Text) -> None:
        for index, raw in enumerate(text.values):
            _check_limits(raw, text, index)
            try:
                manifest = split(raw, text, index)
            except msgspec.ValidationError:
                self._explain(raw, text, index, ("v1", "Config"))
            else:
                manifest.kind = qualified_kind(manifest.api_version, manifest.kind)
                self.manifests.append(manifest)

    def _open_list(self, raw: Raw, origin: Origin, index: int, depth: int) -> bool:
        """Read the items of a List, a PodList or a bare array. Return False if the value is none of those."""
        try:
            found = _list(raw)
        except msgspec.ValidationError:
            return False
        if depth > limits.DEPTH // 2:
            raise limits.too_deep(Location(origin.file))
        if isinstance(found, list):
            items, place, implied = found, Items(origin, index, ()), ("", "")
        elif found.items is msgspec.UNSET or not (found.kind or "List").endswith("List"):
            return False
        else:
            items, place = found.items or [], Items(origin, index, ("items",))
            kind = (found.kind or "").removesuffix("List")
            implied = (found.api_version or "", kind) if kind else ("", "")
            if found.metadata and found.metadata.next_page:
                message = "this is one page of a longer list, so objects may be missing"
                self._found(origin, index, Finding("partial-list", (), message, "save it with kubectl get"), False)
        for position, item in enumerate(items):
            self._read_object(item, place, position, implied, depth + 1)
        return True

    def _read_object(self, raw: Raw, origin: Origin, index: int, implied: tuple[str, str], depth: int) -> None:
        try:
            manifest = split(raw, origin, index)
        except msgspec.ValidationError:
            if not self._open_list(raw, origin, index, depth):
                _check_limits(raw, origin, index)
                self._explain(raw, origin, index, implied)
            return
        meta = manifest.metadata
        if not meta.name and self._open_list(raw, origin, index, depth):
            return
        _check_limits(raw, origin, index)
        api_version, written = manifest.api_version or implied[0], manifest.kind or implied[1]
        if not (api_version and written and (meta.name or meta.generate_name)):
            self._explain(raw, origin, index, implied)
            return
        kind = self._kind(api_version, written, bool(meta.uid))
        manifest.kind, manifest.api_version = kind.name, kind.api_version
        if kind.screen.passes(raw, manifest.spec) if kind.screen else kind.passed_over:
            self._keep(manifest)
        else:
            self._walk(manifest, kind, api_version)

    def _kind(self, api_version: str, kind: str, dumped: bool) -> _Kind:
        key = api_version, kind, dumped
        if key not in self._kinds:
            self._kinds[key] = _Kind(*key, self.strict)
        return self._kinds[key]

    def _keep(self, manifest: Manifest) -> None:
        """Replicas share their labels and owners, which otherwise take more memory than their text."""
        meta, shared = manifest.metadata, self._shared
        force_setattr(meta, "labels", shared.setdefault(tuple(meta.labels.items()) or None, meta.labels))
        force_setattr(meta, "owner_references", shared.setdefault(meta.owner_references, meta.owner_references))
        self.manifests.append(manifest)

    def _walk(self, manifest: Manifest, kind: _Kind, api_version: str) -> None:
        origin, index, dumped = manifest.origin, manifest.index, bool(manifest.metadata.uid)
        doc = self._decoded(manifest.raw, origin, index)
        if doc is None:
            return
        if kind.old:
            doc |= {"apiVersion": api_version, "kind": kind.name}
            versions.upgrade(doc)
            if not dumped:
                message = f"{kind.name} is no longer served as {api_version}; it is read as {kind.api_version}"
                hint = f'a current cluster needs "apiVersion: {kind.api_version}"'
                self._found(origin, index, Finding("old-api-version", ("apiVersion",), message, hint), False)
        walk = Walk(unknown_fields=not dumped)
        walk.check(doc, kind.type_name)
        kind.walks += 1
        if kind.walks == WALKS_BEFORE_SCREEN and not (kind.old or kind.mistake):
            kind.screen = Screen(kind.type_name, unknown_fields=not dumped)
        if not self._all_found(origin, index, [kind.mistake, *walk.findings] if kind.mistake else walk.findings):
            return
        if kind.old or walk.changed:
            manifest = split(Raw(codec.encode(doc)), origin, index)
            manifest.kind, manifest.api_version = kind.name, kind.api_version
        self._keep(manifest)

    def _all_found(self, origin: Origin, index: int, findings: list[Finding]) -> bool:
        """Report the findings, and return whether the object can be used in spite of them."""
        before = len(self.errors)
        for finding in findings:
            self._found(origin, index, finding, self.strict or finding.code != UNKNOWN_FIELD)
        return len(self.errors) == before

    def _decoded(self, raw: Raw, origin: Origin, index: int) -> Document | None:
        try:
            value = msgspec.json.decode(raw)
        except msgspec.ValidationError as error:
            self._found(origin, index, Finding("invalid-value", (), str(error).replace("`", "")))
            return None
        if isinstance(value, dict):
            return value
        if value is not None:
            hint = hints.type_hint(value, schema.MAP) if isinstance(value, str) and ":" in value else None
            message = f"expected an object with apiVersion and kind, not {described(value)}"
            self._found(origin, index, Finding("not-a-manifest", (), message, hint or _NOT_A_MANIFEST))
        return None

    def _explain(self, raw: Raw, origin: Origin, index: int, implied: tuple[str, str]) -> None:
        """Say what is wrong with a value that lacks a usable apiVersion, kind or name, and with the rest of it."""
        if not (doc := self._decoded(raw, origin, index)):
            return
        findings = _header_findings(doc, implied)
        api_version, written = doc["apiVersion"], doc["kind"]
        kind = self._kind(api_version, written, False)
        if written == "Status" and not findings:
            message = f"this is an API server's answer, not an object: {doc.get('message')}"
            findings.append(Finding("not-a-manifest", (), message, "save the objects again"))
        elif not findings and kind.name not in KINDS and not kind.mistake and not _name_in(doc):
            if not written.endswith("List"):
                message = f"passed over: this {written} has no name, so it is not an object of a cluster"
                self._found(origin, index, Finding("not-a-manifest", (), message, _NOT_OBJECTS.get(written)), False)
                return
            findings.append(Finding("wrong-type", ("items",), f"a {written} needs a list of items", _ITEMS_HINT))
        walk = Walk(unknown_fields=True)
        if kind.type_name == schema.ANY or kind.old:
            walk.check(doc.get("metadata"), schema.OBJECT_META, ("metadata",))
        else:
            walk.check(doc, kind.type_name)
        findings += [kind.mistake] if kind.mistake and api_version and written else []
        if kind.name in KINDS and not _name_in(doc) and isinstance(doc.get("metadata") or {}, dict):
            findings.append(Finding("missing-field", ("metadata",), f"the {written} has no metadata.name", _NAME_HINT))
        if self._all_found(origin, index, findings + walk.findings):
            self._found(origin, index, Finding("wrong-type", ("metadata",), _split_failure(raw)))


_NOT_A_MANIFEST = "is this the right file? Save objects with kubectl get -o yaml or -o json"
_ITEMS_HINT = 'write "items:", and start each item with "- "'
_NAME_HINT = 'write "name:" indented under "metadata:"'


def _split_failure(raw: Raw) -> str:
    try:
        codec.decode(raw, Manifest)
    except msgspec.ValidationError as error:
        return str(error).replace("`", "")
    return "the object has no name"


def _check_limits(raw: Raw, origin: Origin, index: int) -> None:
    if len(raw) > limits.OBJECT_BYTES:
        raise limits.too_large_object(origin.locate(index, ()))
    if is_too_deep(raw):
        raise limits.too_deep(origin.locate(index, ()))


def _name_in(doc: Document) -> bool:
    meta = doc.get("metadata")
    return isinstance(meta, dict) and any(meta.get(key) not in (None, "") for key in ("name", "generateName"))


def _header_findings(doc: Document, implied: tuple[str, str]) -> list[Finding]:
    """Check apiVersion and kind, and leave the best guess for each in `doc` so that the rest can be checked."""
    findings = []
    for name, default in ("kind", implied[1]), ("apiVersion", implied[0]):
        value = doc.get(name) or default
        if not value and (written := closest(name, doc.keys() - _HEADER.keys(), cutoff=0.75)):
            findings.append(Finding("missing-field", (written,), f'"{written}" is not a field', f'write "{name}"'))
            value = doc.pop(written)
        elif not value:
            known = KINDS.get(doc["kind"]) if name == "apiVersion" else None
            hint = f'add "apiVersion: {known.api_version}"' if known else _NOT_A_MANIFEST
            findings.append(Finding("missing-field", (), f"the object has no {name}", hint))
            value = known.api_version if known else ""
        elif not isinstance(value, str):
            findings.append(Finding("wrong-type", (name,), f"{name} must be a string, not {described(value)}"))
        doc[name] = value if isinstance(value, str) else ""
    return findings


def _may_be_manifest(raw: Raw) -> bool:
    """Tell a manifest, even a faulty one, from Chart.yaml, values.yaml, a JSON patch or a CI workflow."""
    try:
        value = msgspec.json.decode(raw, type=dict[str, Raw] | list[Raw])
        if isinstance(value, list):
            value = msgspec.json.decode(value[0], type=dict[str, Raw]) if value else {}
    except msgspec.ValidationError:
        return False
    keys = {key.lower() for key in value}
    return bool(keys & {"kind", "items"}) or len(keys & {"apiversion", "metadata", "spec"}) > 1
