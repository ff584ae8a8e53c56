"""A quick test that spares sound objects the walk: the schema as msgspec types, so that it runs in C.

A hand-written object that passes the screen would pass the walk. The rest are left to the walk, which alone words
mistakes. Of a dumped object the screen sees only quantities and times, as decoding it later will not check those.
"""

from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from moorage.manifests import schema

_QUANTITY = r"\A[0-9]{1,30}(?:\.[0-9]{1,30})?(?:[numkMGTPE]|[KMGTPE]i)?\Z"
# Without 29 February, which depends on the year.
_DAY = r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
_TIME = rf"\A[12][0-9]{{3}}-(?:{_DAY})T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?Z\Z"


def _integer(name: str) -> Any:
    return Annotated[int, Meta(ge=-(2 ** schema.INT_BITS[name]), le=2 ** schema.INT_BITS[name] - 1)]


_SCALARS: dict[str, Any] = {
    "string": str,
    "boolean": bool,
    "int32": _integer("int32"),
    "int64": _integer("int64"),
    "number": float,
    "intOrString": _integer("intOrString") | str,
    "quantity": Annotated[str, Meta(pattern=_QUANTITY)] | Annotated[float, Meta(ge=0, le=1e30)],
    "time": Annotated[str, Meta(pattern=_TIME)],
}


# Nothing in these is parsed later, and they are most of a dumped pod.
_UNREAD_IN_DUMPS = ("managedFields", "env")


@cache
def _holds_parsed_text(name: str) -> bool:
    name = name.removeprefix(schema.LIST).removeprefix(schema.MAP)
    children = (child for field, child in schema.fields_of(name).items() if field not in _UNREAD_IN_DUMPS)
    return name in ("quantity", "time") or any(map(_holds_parsed_text, children))


@cache
def _model(name: str, dumped: bool, skipped: str = "") -> Any:
    if name in _SCALARS:
        return _SCALARS[name]
    if name.startswith((schema.LIST, schema.MAP)):
        item = _model(name[2:], dumped)
        return list[item] if name.startswith(schema.LIST) else dict[str, item]  # type: ignore[valid-type]
    fields = [
        (field, Raw if child == schema.ANY or field == skipped else _model(child, dumped) | None, None)
        for field, child in schema.fields_of(name).items()
        if not dumped or (field not in _UNREAD_IN_DUMPS and _holds_parsed_text(child))
    ]
    return msgspec.defstruct(name, fields, forbid_unknown_fields=not dumped, gc=False)


class Screen:
    """The screen for one kind. Building it takes as long as a few hundred walks."""

    _REMEMBERED_SPECS = 4096

    def __init__(self, type_name: str, *, dumped: bool) -> None:
        # Hand-written replicas have equal specs, and dumped ones never do.
        spec_type = schema.ANY if dumped else schema.child_type(type_name, "spec")
        apart = spec_type != schema.ANY
        self._object = msgspec.json.Decoder(_model(type_name, dumped, "spec" if apart else "")).decode
        self._spec = msgspec.json.Decoder(_model(spec_type, dumped)).decode if apart else None
        self._sound_specs: set[bytes] = set()

    def passes(self, raw: Raw, spec: Raw) -> bool:
        try:
            self._object(raw)
            if self._spec and (content := bytes(spec)) not in self._sound_specs:
                self._spec(spec)
                if len(self._sound_specs) == self._REMEMBERED_SPECS:
                    self._sound_specs.clear()
                self._sound_specs.add(content)
        except msgspec.ValidationError:
            return False
        return True
