"""The kinds of field error, and the checks that many fields share."""

from collections.abc import Iterator, Sequence

from moorage.api.problems import FieldError, FieldPath, did_you_mean

Errors = Iterator[FieldError]

NOT_NEGATIVE = "must be greater than or equal to 0"


def required(path: FieldPath, detail: str = "", hint: str | None = None) -> FieldError:
    return FieldError(path, "Required value", detail, hint=hint)


def forbidden(path: FieldPath, detail: str, hint: str | None = None) -> FieldError:
    return FieldError(path, "Forbidden", detail, hint=hint)


def invalid(path: FieldPath, value: object, detail: str, hint: str | None = None) -> FieldError:
    return FieldError(path, "Invalid value", detail, value, hint)


def duplicate(path: FieldPath, value: object, detail: str = "") -> FieldError:
    return FieldError(path, "Duplicate value", detail, value)


def unsupported(path: FieldPath, value: str, supported: Sequence[str]) -> FieldError:
    names = ", ".join(f'"{name}"' for name in supported)
    hint = did_you_mean(value, supported) if value else "this field has no default"
    return FieldError(path, "Unsupported value", f"supported values: {names}", value, hint)


def one_of(path: FieldPath, value: str, supported: Sequence[str]) -> Errors:
    if value not in supported:
        yield unsupported(path, value, supported)


def not_negative(path: FieldPath, value: int | None) -> Errors:
    if value is not None and value < 0:
        yield invalid(path, value, NOT_NEGATIVE)
