"""Computes and checks the seals in the JSON document of a lock.

An object's seal is one digest of its entry and of everything that the entry depends on: the op,
target, recipe, shared inputs, argument layouts and launches. Git merges a lock line by line, so it
can put an entry under another branch's inputs. That entry then no longer matches its seal. The
lock's own seal protects the set of objects in the same way.
"""

from krepro.common import Json
from krepro.common.digests import digest_of

# These keys change when any one object does. All other keys are the context of every object.
_KEYS_OUTSIDE_CONTEXT = (
    "manifest_sha256",
    "pointer",
    "layouts",
    "launches",
    "objects",
    "skipped",
    "seal",
)


def compute_object_seals(document: Json) -> dict[str, str]:
    """Return the seal that each object's entry must have, by the object's name."""
    context = _context_digest(document)
    layouts = [digest_of(layout) for layout in document["layouts"]]
    launches = [digest_of(launch) for launch in document.get("launches") or ()]
    seals = {}
    for name, entry in document["objects"].items():
        unsealed = entry.copy()
        unsealed.pop("seal", None)
        referenced = [layouts[kernel["layout"]] for kernel in entry["kernels"]]
        referenced += [launches[index] for index in entry.get("launches") or ()]
        seals[name] = digest_of([context, name, unsealed, referenced])
    return seals


def compute_lock_seal(document: Json) -> str:
    """Return the seal that the whole lock must have. The entries must already hold their seals."""
    seals = {name: entry.get("seal") for name, entry in document["objects"].items()}
    sealed = [seals, document.get("manifest_sha256"), document.get("pointer")]
    if "skipped" in document:
        sealed += [_context_digest(document), document["skipped"]]
    return digest_of(sealed)


def find_altered_objects(document: Json) -> frozenset[str]:
    """Return the names of the objects whose entries do not match their seals."""
    entries = document["objects"]
    seals = compute_object_seals(document)
    return frozenset(name for name, seal in seals.items() if entries[name].get("seal") != seal)


def _context_digest(document: Json) -> str:
    """Return a digest of the keys that apply to every object, such as the recipe."""
    return digest_of({key: document[key] for key in document if key not in _KEYS_OUTSIDE_CONTEXT})
