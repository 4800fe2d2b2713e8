"""The loader's rules that relate the keys of one descriptor to each other.

Every loader that reads these keys has these rules. They are apart from `descriptor_rules.py`,
which decides what krepro can pack: a shard that breaks one of them fails its check, but can still
be rebuilt.
"""

import posixpath
import re
from collections.abc import Iterator

from krepro.common import Json
from krepro.formats.amdgpu import members_of
from krepro.formats.descriptor_links import Descriptor, sources_of
from krepro.formats.descriptor_loaders import minor_version
from krepro.formats.descriptor_rules import HEURISTIC_ROLES, MODEL_ADAPTERS, is_extension
from krepro.formats.paths import stays_inside
from krepro.formats.sha256sums import DIGEST

_SLOT_NAME = re.compile(r"(?!global$)[a-z][a-z0-9_]*")
_ROLE_KEY = re.compile(r"default|gfx[a-z0-9_-]+")
_FEATURES_HASH = re.compile(r"sha256:[0-9a-f]{16}")
_OBJECTIVE_OF_METRIC = {"tflops": "max", "time": "min"}
_KEYS_THAT_MOVE_INTO_SLOTS = (
    "metadata",
    "knobs",
    "sort_kernel_catalog",
    "predict_applicable_kernels",
)


def find_violations(descriptor: Descriptor) -> Iterator[str]:
    """Yield a message for each rule by which the loader would reject a descriptor's file."""
    body = descriptor.body
    if minor_version(body) == 0:
        for key in sorted(body.keys() & {"slot", "slots", "shared_workspace"}):
            yield f"has {key!r}, which needs version 1.1"
    if descriptor.kind == "ued":
        yield from _engine_violations(body)
        yield from _slot_violations(body)
    elif descriptor.kind == "uhd" and "adapter" in body:
        yield from _score_violations(body)
        yield from _model_violations(body)
    elif descriptor.kind == "ukd":
        yield from _kernel_violations(descriptor)
    elif descriptor.kind == "kdp":
        yield from _arch_violations(descriptor)
        for item in body["kernelDescriptors"]:
            if isinstance(item, dict):
                kernel = Descriptor(descriptor.path, "ukd", item)
                yield from _kernel_violations(kernel)
                yield from _generic_violations(kernel, descriptor)


def _engine_violations(engine: Json) -> Iterator[str]:
    if not engine.keys() & {"metadata", "slots"}:
        yield "lacks the key 'metadata'"
    if "builtin_engine" in engine:
        name = engine["builtin_engine"]
        if not (isinstance(name, str) and name and ":" not in name):
            yield "has a 'builtin_engine' that is not an unscoped name"
    for holder in (engine, *engine.get("slots", ())):
        for role in HEURISTIC_ROLES:
            for key, ids in holder.get(role, {}).items():
                if not _ROLE_KEY.fullmatch(key):
                    yield f"has {key!r} under {role!r}, which is not `default` or an architecture"
                if isinstance(ids, list) and not 0 < len(ids) == len(set(map(str.lower, ids))):
                    yield f"has a list under {role!r} that is empty or repeats an id"


def _slot_violations(engine: Json) -> Iterator[str]:
    if "shared_workspace" in engine:
        token = engine["shared_workspace"]
        if not (isinstance(token, str) and token):
            yield "has a 'shared_workspace' that is not a name"
        if "slots" not in engine or "native" not in engine.get("graph_match", ()):
            yield "has a 'shared_workspace', which needs 'slots' and a native 'graph_match'"
    if "slots" not in engine:
        return
    for key in _KEYS_THAT_MOVE_INTO_SLOTS:
        if key in engine:
            yield f"has {key!r} beside 'slots'"
    names = [slot["name"] for slot in engine["slots"]]
    if not 0 < len(names) == len(set(names)):
        yield "has no slot, or two slots with one name"
    for slot in engine["slots"]:
        if not _SLOT_NAME.fullmatch(slot["name"]):
            yield f"has the slot name {slot['name']!r}, which is reserved or not in lower case"
        for key in sorted(slot.keys() & {"predict_engine", "predict_applicable_kernels"}):
            yield f"has {key!r} in a slot"


def _score_violations(scorer: Json) -> Iterator[str]:
    score = scorer.get("score", {})
    metric = score.get("metric")
    if metric is None and score.get("calibrated"):
        yield "has a calibrated score with no 'metric'"
    if metric and scorer.get("objective") != _OBJECTIVE_OF_METRIC[metric]:
        yield f"has the metric {metric!r}, which needs `objective: {_OBJECTIVE_OF_METRIC[metric]}`"
    is_transformed = score.get("transform", "identity") != "identity"
    if "linear_data" in scorer and (scorer["objective"] != "min" or metric or is_transformed):
        yield "has a linear model, which needs `objective: min`, and no metric or transform"


def _model_violations(scorer: Json) -> Iterator[str]:
    if "features_signature" in scorer:
        if not scorer["features_signature"]:
            yield "has an empty 'features_signature'"
        if not scorer.keys() >= {"features_hash", "trained_against"}:
            yield "has a 'features_signature', which needs 'features_hash' and 'trained_against'"
    if "features_hash" in scorer and not _FEATURES_HASH.fullmatch(scorer["features_hash"]):
        yield "has a 'features_hash' that is not `sha256:` and 16 hexadecimal digits"
    adapter = scorer["adapter"]
    if adapter not in MODEL_ADAPTERS:
        return

    model = scorer[adapter]
    if adapter == "custom_library":
        path_key, required, optional = "library", {"library", "hash", "symbol"}, {"config"}
    else:
        path_key, required, optional = "artifact", {"artifact"}, {"hash"}
        if "features_signature" not in scorer:
            yield "has a trained model, but no 'features_signature'"
    for key in sorted(required - model.keys()):
        yield f"lacks the key {key!r} under {adapter!r}"
    for key in sorted(model.keys() - required - optional):
        if not is_extension(key):
            yield f"has the unknown key {key!r} under {adapter!r}"
    if path_key in model and not stays_inside(posixpath.normpath(str(model[path_key]))):
        yield "names a model outside its own folder"
    if "hash" in model and not DIGEST.fullmatch(str(model["hash"])):
        yield "has a model's 'hash' that is not a SHA-256 in lower case"


def _kernel_violations(kernel: Descriptor) -> Iterator[str]:
    yield from _arch_violations(kernel)
    if "sources" in kernel.body and any(each["kind"] != "kpack" for each in sources_of(kernel)):
        yield f"{kernel.name} has a launch under 'sources' that is not of the kind `kpack`"


def _arch_violations(descriptor: Descriptor) -> Iterator[str]:
    arches = descriptor.arches
    if len(arches) > 1 and len(members_of(arches)) < sum(len(members_of([a])) for a in arches):
        yield f"{descriptor.name} lists a generic target beside one of its members"


def _generic_violations(kernel: Descriptor, pack: Descriptor) -> Iterator[str]:
    """Yield a message unless a kernel that lists architectures has just its pack's generic targets."""
    listed, in_pack = set(kernel.arches), set(pack.arches)
    generics = {arch for arch in listed | in_pack if arch.endswith("-generic")}
    if listed and generics and not generics <= listed <= in_pack:
        yield f"{kernel.name} does not list the same generic targets as its pack"
