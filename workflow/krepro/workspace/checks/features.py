"""Warn about objects that load only with a particular xnack or sramecc setting.

Descriptors and archives name only a processor, so hipDNN offers an object to every GPU with that
processor, whatever the GPU's settings are.
"""

from collections.abc import Iterator, Mapping

from krepro.formats.amdgpu import format_features, loads_on_every_gpu
from krepro.model.finding import Code, Finding, warning
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.repairs import Advice


def check_features(
    op: Op, folder: Folder, features: Mapping[str, tuple[str, ...]]
) -> Iterator[Finding]:
    """Yield a warning for each combination of required settings that the op has not accepted.

    `features` maps each object's file name to the settings that each of its variants needs.
    """
    files_by_variants: dict[tuple[str, ...], list[str]] = {}
    for file, variants in features.items():
        if variants:
            files_by_variants.setdefault(variants, []).append(file)
    for variants, files in files_by_variants.items():
        settings: set[str] = set()
        for variant in variants:
            settings.update(variant.split(":"))
        if loads_on_every_gpu(variants) or op.features.issuperset(settings):
            continue
        others = f". The same holds for {len(files) - 1} more" if len(files) > 1 else ""
        message = (
            f"loads only on a GPU that is set to {format_features(variants)}, "
            f"but hipDNN offers it to every {folder.target}{others}"
        )
        listed = ", ".join(sorted(settings))
        advice = Advice(
            f"build it for any setting, or accept that with `features: [{listed}]` in {op.file}"
        )
        yield warning(Code.FIXED_FEATURES, f"{folder.path}/{files[0]}", message, advice)
