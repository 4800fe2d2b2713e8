"""Descriptors and archives name a processor alone. An object that needs more must not pass for any."""

from collections.abc import Iterator, Mapping

from krepro.formats.amdgpu import features_in_words, suit_every_gpu
from krepro.model.finding import Code, Finding, warning
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.repairs import Advice


def check_features(
    op: Op, folder: Folder, features: Mapping[str, tuple[str, ...]]
) -> Iterator[Finding]:
    """`features` is by each object's file."""
    files: dict[tuple[str, ...], list[str]] = {}
    for file, variants in features.items():
        if variants:
            files.setdefault(variants, []).append(file)
    for variants, names in files.items():
        settings = sorted({setting for variant in variants for setting in variant.split(":")})
        if suit_every_gpu(variants) or op.features.issuperset(settings):
            continue
        others = f". The same holds for {len(names) - 1} more" if len(names) > 1 else ""
        message = (
            f"loads only on a GPU that is set to {features_in_words(variants)}, "
            f"but hipDNN offers it to every {folder.target}{others}"
        )
        advice = Advice(
            f"build it for any setting, or accept that with `features: [{', '.join(settings)}]` in {op.file}"
        )
        yield warning(Code.FIXED_FEATURES, f"{folder.path}/{names[0]}", message, advice)
