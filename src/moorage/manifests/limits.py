"""How much input is read. docs/input.md states these limits."""

from moorage.api.problems import InputError, Location, Problem

MIB = 2**20

FILE_BYTES = 4096 * MIB
OBJECT_BYTES = 32 * MIB  # an API server takes 3 MiB
DEPTH = 200
PROBLEMS = 1000  # errors or warnings that are listed; the rest are counted

# Gzip and YAML aliases may make a file of any size this large, and beyond that so many times larger.
FREE_EXPANSION_BYTES = 64 * MIB
GZIP_RATIO = 500
ALIAS_RATIO = 100


def expansion_bytes(size_bytes: int, ratio: int) -> int:
    return min(FILE_BYTES, max(FREE_EXPANSION_BYTES, size_bytes * ratio))


def exceeded(what: str, at: Location, hint: str | None = None) -> InputError:
    return InputError(Problem("limit", what, at, hint))


def too_deep(at: Location) -> InputError:
    return exceeded(f"values are nested more than {DEPTH} levels deep", at)


def too_large_object(at: Location) -> InputError:
    return exceeded(f"the object is larger than {OBJECT_BYTES // MIB} MiB", at, "Kubernetes stores at most 3 MiB")
