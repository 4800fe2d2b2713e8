"""Recognise an object that a change has renamed, or has moved with its op."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from krepro.common.digests import digest_of
from krepro.provenance.search import Hit

# Each of these tells that two objects are one. The most certain come first.
_IDENTITIES: tuple[Callable[[Hit], Hashable | None], ...] = (
    lambda hit: (hit.built.sha256, hit.built.name),
    lambda hit: (hit.built.sha256, digest_of(hit.built.row)),
    lambda hit: hit.built.sha256,
    lambda hit: (hit.folder.op_path, digest_of(hit.built.row)) if hit.has_source else None,
    lambda hit: (hit.built.kernels[0].symbol, hit.built.name),
    lambda hit: (hit.built.kernels[0].symbol, digest_of(hit.built.row)) if hit.has_source else None,
)


def pair_renamed(removed: Sequence[Hit], added: Sequence[Hit]) -> list[tuple[Hit, Hit]]:
    """Return each removed object that is among the added ones, together with that added one.

    Both have the same target, and no other object fits either of them as well.
    """
    pairs: list[tuple[Hit, Hit]] = []
    for identity in _IDENTITIES:
        old, new = _index_unique(removed, identity), _index_unique(added, identity)
        found = [(hit, new[key]) for key, hit in old.items() if key in new]
        paired_old, paired_new = {hit.path for hit, _ in found}, {hit.path for _, hit in found}
        removed = [hit for hit in removed if hit.path not in paired_old]
        added = [hit for hit in added if hit.path not in paired_new]
        pairs += found
    return pairs


def _index_unique(
    hits: Sequence[Hit], identity: Callable[[Hit], Hashable | None]
) -> dict[Hashable, Hit]:
    """Return the objects that share their target and identity with no other, by those two."""
    keys = [(hit.folder.target, identity(hit)) for hit in hits]
    counts = Counter(keys)
    return {
        key: hit
        for key, hit in zip(keys, hits, strict=True)
        if counts[key] == 1 and key[1] is not None
    }
