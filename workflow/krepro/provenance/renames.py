"""Recognise an object that a change has renamed, or has moved with its op."""

from collections import Counter
from collections.abc import Callable, Container, Hashable, Sequence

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


def pair_renamed_or_replaced(
    removed: Sequence[Hit],
    added: Sequence[Hit],
    changed: Sequence[tuple[Hit, Hit]],
    brought_in: Container[str],
) -> list[tuple[Hit, Hit]]:
    """Return the renames as `pair_renamed` does, and also those to or from a name that stays in use.

    `changed` has the old and the new object of each such name. The two count as different objects
    only if either has the bytes of an object of another name, and the new one was renamed too.
    So a swap or a chain of names is found, but an object that was copied and then edited stays.

    `brought_in` has the digests of a merge's other parents. A new object among them needs no
    rename, since another branch may have added it under the name that the old object left.
    """
    changed = [(old, new) for old, new in changed if old.built.sha256 != new.built.sha256]
    left = {hit.built.sha256 for hit in (*removed, *(old for old, _ in changed))}
    arrived = {hit.built.sha256 for hit in (*added, *(new for _, new in changed))}
    reused = {
        new.path: (old, new)
        for old, new in changed
        if old.built.sha256 in arrived or new.built.sha256 in left
    }
    taken_over = {path for path, (_, new) in reused.items() if new.built.sha256 in brought_in}
    while True:
        pairs = pair_renamed(
            [*removed, *(old for old, _ in reused.values())],
            [*added, *(new for _, new in reused.values())],
        )
        successors = {old.path: new.path for old, new in pairs if old.path != new.path}
        succeeded = {path for path in successors if path in taken_over}
        staying = list(reused.keys() - successors.values() - succeeded)
        if not staying:
            return pairs
        # An object that stays cannot be the predecessor of the next one in a chain.
        while staying:
            path = staying.pop()
            if reused.pop(path, None) and path in successors:
                staying.append(successors[path])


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
