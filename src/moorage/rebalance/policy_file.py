"""Finding the policy among a file's documents: bare, or inside a ConfigMap."""

from collections.abc import Sequence

from moorage.api.problems import InputError, Problem
from moorage.manifests.manifest import Manifest
from moorage.manifests.reader import of_kind
from moorage.rebalance.policy import KIND, Policy, parse_policy


def policy_among(documents: Sequence[Manifest]) -> Policy:
    """Read the one policy among what `read_documents` returned. Raises InputError."""
    found = of_kind(documents, KIND)
    if len(found) > 1:
        raise InputError(Problem("invalid", f"this is a second {KIND}", found[1].locate(), "give one, with profiles"))
    if not found:
        message = f"there is no {KIND} here, bare or in a ConfigMap's data"
        raise InputError(Problem("invalid", message, documents[0].locate(("kind",)), "see examples/rebalance/"))
    return parse_policy(found[0].document(), found[0].locate)
