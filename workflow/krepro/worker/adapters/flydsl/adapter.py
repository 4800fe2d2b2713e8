"""Turn a builder's launchers into one code object."""

import contextlib
import functools
import importlib
import os
import re
from dataclasses import replace
from typing import Any

from krepro.common import Json
from krepro.common.launch import BUILDER_FAILED, Launch
from krepro.common.orders import Group
from krepro.common.quirks import NO_QUIRKS, Quirk
from krepro.worker.adapters import BuilderAdapter, Emitted
from krepro.worker.adapters.flydsl import device_code
from krepro.worker.adapters.flydsl.capture import Calls, Capture, LauncherCall
from krepro.worker.adapters.flydsl.launches import launches_of
from krepro.worker.adapters.flydsl.llvm_state import Options
from krepro.worker.adapters.flydsl.locations import without_places
from krepro.worker.adapters.flydsl.releases import Release
from krepro.worker.errors import BuildError
from krepro.worker.imports import Importer
from krepro.worker.tools import Tools

_ENVIRONMENT = {
    "COMPILE_ONLY": "1",
    "FLYDSL_RUNTIME_ENABLE_CACHE": "0",
    "FLYDSL_DEBUG_MAX_LOC_DEPTH": "1",
}


class FlydslAdapter(BuilderAdapter):
    """Runs a builder, and finishes its launchers' compiles for the device alone."""

    gives_definitions = False  # its descriptors bind no spec

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        os.environ.update(_ENVIRONMENT)
        self._release = Release()
        self._capture = Capture(self._release)
        self._quirks = NO_QUIRKS

    def warm_up(self) -> None:
        self._select("gfx942", "gfx942", device_libs=None, linker_comment=None)
        # It only saves time, and an untested release may lack what its kernel uses.
        with contextlib.suppress(AttributeError, TypeError):
            warmup = importlib.import_module(f"{__package__}.warmup")
            self._emitted(self._capture.run(warmup.build)).generate()

    def prepare(self, group: Group, importer: Importer) -> None:
        self._quirks = group.quirks
        device_libs = group.libraries.get("device_libs")
        self._select(group.target, group.chip, device_libs, group.options.get("linker_comment"))
        self.load_builder(group, importer)

    def emit(self, spec: Any) -> Emitted:
        build = functools.partial(self.builder.build, spec)
        return self._emitted(self._capture.run(build, self._quirks))

    def _select(
        self, target: str, chip: str, device_libs: str | None, linker_comment: str | None
    ) -> None:
        self._chip = chip
        self._has_device_libs = device_libs is not None
        rocm = self._tools.private_folder() / "rocm"
        self._tools.write_linker_wrapper(rocm / "llvm/bin/ld.lld", target, linker_comment)
        if device_libs:
            if not os.path.exists(f"{device_libs}/ocml.bc"):
                raise BuildError(f"{device_libs} has no ocml.bc; name the `amdgcn/bitcode` folder")
            (rocm / "amdgcn").mkdir()
            (rocm / "amdgcn/bitcode").symlink_to(device_libs)
        # Given a generic name, FlyDSL would take it for CDNA and emit other buffer descriptors.
        os.environ.update(ARCH=target, FLYDSL_GPU_ARCH=chip, ROCM_PATH=str(rocm))

    def _emitted(self, made: Calls) -> Emitted:
        release = self._release
        first, *later = (call.prepared for call in made.calls)
        llvm_options, *of_the_later = map(self._llvm_options_of, made.calls)
        if any(each.passes != first.passes for each in later) or any(
            each != llvm_options for each in of_the_later
        ):
            raise BuildError(
                "its launchers have different compile hints or llvm_options, and one object is "
                "compiled in one way; give them the same, or make each an op of its own"
            )
        to_set = first.llvm_options
        if Quirk.DROPPED_SETTINGS not in self._quirks:
            to_set = self._capture.llvm_state.to_return_to(made.calls[0].llvm_state) | to_set
        # MLIR knows no generic chipset. The attached target, which LLVM compiles for, stays generic.
        *lowering, to_binary = (
            re.sub(r"chipset=[\w-]+", f"chipset={self._chip}", each) for each in first.passes
        )
        has_line_tables = any("debug-info" in each for each in lowering)
        texts = [
            without_places(each.text) if has_line_tables else each.text for each in (first, *later)
        ]
        key: Json = {"ir": texts[0], "passes": lowering, "options": llvm_options}
        if later:
            key["later"] = texts[1:]
        launches = self._launches(made)

        @functools.cache
        def lowered() -> Any:
            # As FlyDSL does: some attributes only take their final form when parsed.
            located = first.module.operation.get_asm(enable_debug_info=True, assume_verified=True)
            if has_line_tables:
                located = without_places(located)
            parsed = release.ir.Module.parse(located, context=release.context)
            release.run(parsed, lowering, to_set)
            if not self._has_device_libs:
                device_code.without_device_libraries(release, parsed)
            return parsed

        def compiled_to(form: str) -> bytes:
            last = re.sub(r"format=\w+", f"format={form}", to_binary)
            release.run(lowered(), [last], to_set)
            return _only_object_of(lowered())

        return Emitted(
            key=key,
            generate=lambda: compiled_to("fatbin"),
            llvm_ir=lambda: str(release.jit._extract_llvm_ir(lowered())),
            isa=lambda: compiled_to("isa").decode(),
            launches=launches,
        )

    def _llvm_options_of(self, call: LauncherCall) -> Options:
        """Return the options that FlyDSL itself would compile the launcher under."""
        if Quirk.DROPPED_SETTINGS in self._quirks:
            return call.prepared.llvm_options
        return call.llvm_state | call.prepared.llvm_options

    def _launches(self, made: Calls) -> tuple[Launch, ...]:
        """Also leaves the first module with all the device code, and with no launcher."""
        of_each = [launches_of(self._release, call) for call in made.calls]
        renamed = device_code.merge(self._release, [call.prepared.module for call in made.calls])
        launches = [
            replace(launch, symbol=names.get(launch.symbol, launch.symbol))
            for its_launches, names in zip(of_each, renamed, strict=True)
            for launch in its_launches
        ]
        if made.failure and launches:
            launches[-1] = replace(launches[-1], gap=f"{BUILDER_FAILED}: {made.failure}")
        return tuple(launches)


def _only_object_of(module: Any) -> bytes:
    gpu = importlib.import_module("flydsl._mlir.dialects.gpu")
    objects = {
        bytes(gpu.ObjectAttr(item).object)
        for operation in module.body.operations
        if operation.operation.name == "gpu.binary"
        for item in operation.attributes["objects"]
    }
    if len(objects) != 1:
        raise BuildError(f"the launcher made {len(objects)} code objects instead of one")
    return objects.pop()
