"""Find the descriptors that the provider which a workspace ships to would reject."""

from collections.abc import Iterable, Iterator

from krepro.formats.descriptor_constraints import find_violations
from krepro.formats.descriptor_links import Descriptor
from krepro.formats.descriptor_loaders import CUSTOM, LOADERS, Feature, Provider, features_of
from krepro.model.finding import Code
from krepro.model.repairs import Advice
from krepro.shards.checks.fault import Fault

_SCORERS = {Feature.HEURISTIC_SCORER: "a", Feature.ADAPTER_SCORER: "b"}
CORRECT_THE_OP = Advice(
    "correct the op's `descriptors` in op.yaml, or its authored descriptors, and run `krepro pack`"
)


def find_provider_faults(provider: Provider, descriptors: Iterable[Descriptor]) -> Iterator[Fault]:
    """Yield a fault for each reason that one of the provider's loaders has to reject a file."""
    for descriptor in descriptors:
        for message in dict.fromkeys(find_violations(descriptor)):
            yield Fault(Code.LOADER_DROPS_FILE, descriptor.path, message, repair=CORRECT_THE_OP)
        used = features_of(descriptor.body)
        rejecting = [loader for loader in provider.loaders if not used <= loader.features]
        if not rejecting:
            continue
        unread = [
            feature
            for feature in Feature
            if feature in used and any(feature not in loader.features for loader in rejecting)
        ]
        message = (
            f"has {' and '.join(feature.value for feature in unread)}, so a provider with the "
            f"loader {' or '.join(f'`{loader.name}`' for loader in rejecting)} would not use it"
        )
        repair = _advise_both_repairs(used, unread)
        yield Fault(Code.PROVIDER_MISMATCH, descriptor.path, message, repair=repair)


def _advise_both_repairs(used: set[Feature], unread: list[Feature]) -> Advice:
    """Return the advice to name a provider that reads the features, or else to stop using them."""
    fitting = next((loader.name for loader in LOADERS if used <= loader.features), CUSTOM.name)
    if len(unread) == 1 and unread[0] in _SCORERS:
        change = (
            f"replace `heuristics: {_SCORERS[unread[0]]}` with `heuristics: auto` "
            "and give up any scorer of your own in `descriptors.uhd` "
            "(in an adopted op, remove the scorer from its authored descriptors)"
        )
    else:
        change = "remove that from the op's `descriptors`, or from its authored descriptors"
    return Advice(
        f"if your provider reads that, set `provider: {fitting}` in params.yaml (with no "
        f"workspace, pass `--provider {fitting}`); otherwise {change}, and run `krepro pack`"
    )
