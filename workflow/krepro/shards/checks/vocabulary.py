"""Check the vocabularies that packs declare, as upstream's `verify_variant_sets.py` does.

If a pack translates some values of a field, the translations are all the values that the field
may have. The loader does not read them.
"""

from collections.abc import Iterator, Sequence

from krepro.common import Json
from krepro.formats.descriptor_links import Descriptor, kernels_of
from krepro.model.finding import Code
from krepro.model.repairs import Advice
from krepro.shards.checks.fault import Fault

_LIST_EVERY_VALUE = Advice(
    "set `descriptors.version: 3` in params.yaml, or list every value under the field's "
    "`translate` (in an adopted op, under its `vocabulary`); then run `krepro pack`"
)


def find_vocabulary_faults(descriptors: Sequence[Descriptor]) -> Iterator[Fault]:
    """Yield a fault for each field of a pack that has a value which its vocabulary lacks."""
    index = {each.link: each for each in descriptors}
    for pack in descriptors:
        if pack.kind != "kdp":
            continue
        for field, translations in _vocabularies(pack):
            metadata = [kernel.body.get("metadata", {}) for kernel in kernels_of(pack, index)]
            values = {str(each[field]) for each in metadata if field in each}
            if unlisted := values - set(map(str, translations.values())):
                message = f"has the {field} {min(unlisted)!r}, which its vocabulary does not list"
                yield Fault(Code.VOCABULARY_PARTIAL, pack.path, message, repair=_LIST_EVERY_VALUE)


def _vocabularies(pack: Descriptor) -> Iterator[tuple[str, Json]]:
    """Yield each field that a pack translates, with its translations.

    Provenance is free-form to the loader, so any part of it may have another shape.
    """
    match pack.body.get("provenance"):
        case {"specialization_contract": {"consumers": list(consumers)}}:
            for consumer in consumers:
                match consumer:
                    case {"vocabulary": dict(vocabulary)}:
                        for field, translations in vocabulary.items():
                            if isinstance(translations, dict):
                                yield field, translations
