"""Finding the policy among a file's documents: bare, or inside a ConfigMap."""

from collections.abc import Iterator, Sequence

from moorage.api.canonical import child
from moorage.api.problems import InputError, Problem
from moorage.manifests.manifest import Manifest
from moorage.manifests.objects import ObjectReader
from moorage.rebalance.policy import KIND, Policy, parse_policy


def policy_among(documents: Sequence[Manifest]) -> Policy:
    """Read the one policy among what `read_documents` returned. Raises InputError."""
    found = [m for outer in documents for m in (outer, *_embedded(outer)) if m.kind.partition(".")[0] == KIND]
    if len(found) > 1:
        raise InputError(Problem("invalid", f"this is a second {KIND}", found[1].locate(), "give one, with profiles"))
    if not found:
        message = f"there is no {KIND} here, bare or in a ConfigMap's data"
        raise InputError(Problem("invalid", message, documents[0].locate(("kind",)), "see examples/rebalance/"))
    return parse_policy(found[0].document(), found[0].locate)


def _embedded(manifest: Manifest) -> Iterator[Manifest]:
    if manifest.kind != "ConfigMap":
        return
    from moorage.manifests.yaml_text import YamlText

    for key, text in child(manifest.document(), "data").items():
        if isinstance(text, str) and KIND in text:
            # Its lines count from the start of the value, which may be a block or one quoted string.
            name, reader = f"{manifest.locate().file}[{key}]", ObjectReader(strict=True)
            reader.read_unchecked(YamlText(name, text.encode(errors="replace"), reader.report))
            if reader.errors:
                raise InputError(*reader.errors.listed())
            yield from reader.manifests
