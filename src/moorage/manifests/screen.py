"""A quick test that spares sound objects the walk: the schema as msgspec types, so that it runs in C.

Whatever passes the screen would pass the walk. The rest is left to the walk, which alone finds mistakes.
"""

from collections.abc import Callable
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


@cache
def _model(name: str, unknown_fields: bool, skipped: str = "") -> Any:
    if name in _SCALARS:
        return _SCALARS[name]
    if name.startswith((schema.LIST, schema.MAP)):
        item = _model(name[2:], unknown_fields)
        return list[item] if name.startswith(schema.LIST) else dict[str, item]  # type: ignore[valid-type]
    fields = [
        (field, Raw if child == schema.ANY or field == skipped else _model(child, unknown_fields) | None, None)
        for field, child in schema.fields_of(name).items()
    ]
    return msgspec.defstruct(name, fields, forbid_unknown_fields=unknown_fields, gc=False)


def _decoder(name: str, unknown_fields: bool, skipped: str = "") -> Callable[[Raw], object]:
    return msgspec.json.Decoder(_model(name, unknown_fields, skipped)).decode


class Screen:
    """The screen for one kind. Building it takes as long as a few hundred walks."""

    _REMEMBERED_SPECS = 4096

    def __init__(self, type_name: str, *, unknown_fields: bool) -> None:
        spec_type = schema.child_type(type_name, "spec")
        self._without_spec = _decoder(type_name, unknown_fields, skipped="spec")
        self._spec = _decoder(spec_type, unknown_fields) if spec_type != schema.ANY else len
        self._sound_specs: set[bytes] = set()

    def passes(self, raw: Raw, spec: Raw) -> bool:
        try:
            self._without_spec(raw)
            if (content := bytes(spec)) not in self._sound_specs:
                self._spec(spec)
                if len(self._sound_specs) == self._REMEMBERED_SPECS:
                    self._sound_specs.clear()
                self._sound_specs.add(content)
        except msgspec.ValidationError:
            return False
        return True
