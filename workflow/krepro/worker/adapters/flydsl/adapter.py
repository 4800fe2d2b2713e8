"""The adapter for FlyDSL ops, which turns the launchers that a builder calls into one code object."""

import contextlib
import functools
import importlib
import os
import re
from dataclasses import replace
from typing import Any

from krepro.common import Json
from krepro.common.launch import BUILDER_FAILED, Launch
from krepro.common.quirks import NO_QUIRKS, Quirk
from krepro.common.requests import RequestGroup
from krepro.worker.adapters import BuilderAdapter, Emitted
from krepro.worker.adapters.flydsl import device_code
from krepro.worker.adapters.flydsl.capture import BuilderRun, Capture, LauncherCall
from krepro.worker.adapters.flydsl.launches import read_launches
from krepro.worker.adapters.flydsl.llvm_state import Options
from krepro.worker.adapters.flydsl.locations import (
    correct_debug_information,
    make_locations_relative,
)
from krepro.worker.adapters.flydsl.releases import Release
from krepro.worker.errors import BuildError
from krepro.worker.imports import Importer
from krepro.worker.tools import Tools

_ENVIRONMENT = {
    "COMPILE_ONLY": "1",
    "FLYDSL_RUNTIME_ENABLE_CACHE": "0",
    "FLYDSL_DEBUG_MAX_LOC_DEPTH": "1",
}

_FOR_LINE_TABLES = {"FLYDSL_DEBUG_ENABLE_DEBUG_INFO": "1", "FLYDSL_DEBUG_MAX_LOC_DEPTH": "32"}


class FlydslAdapter(BuilderAdapter):
    """Runs a builder, and compiles only the device code of the launchers that it calls."""

    records_definitions = False  # FlyDSL's descriptors do not refer to a spec.

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        os.environ.update(_ENVIRONMENT)
        self._release = Release()
        self._capture = Capture(self._release)
        self._quirks = NO_QUIRKS
        self._is_for_addresses = False

    def warm_up(self) -> None:
        self._select_target("gfx942", "gfx942", device_libs=None, linker_comment=None)
        # The warm-up only saves time, and an untested release may lack something that its kernel uses.
        with contextlib.suppress(AttributeError, TypeError):
            warmup = importlib.import_module(f"{__package__}.warmup")
            self._emit_run(self._capture.run(warmup.build)).generate()

    def prepare(self, group: RequestGroup, importer: Importer) -> None:
        self._quirks = group.quirks
        self._is_for_addresses = group.with_line_tables
        if group.with_line_tables:
            os.environ.update(_FOR_LINE_TABLES)
        device_libs = group.libraries.get("device_libs")
        linker_comment = group.options.get("linker_comment")
        self._select_target(group.target, group.chip, device_libs, linker_comment)
        self.load_builder(group, importer)

    def emit(self, spec: Any) -> Emitted:
        build = functools.partial(self.builder.build, spec)
        return self._emit_run(self._capture.run(build, self._quirks))

    def _select_target(
        self, target: str, chip: str, device_libs: str | None, linker_comment: str | None
    ) -> None:
        """Point FlyDSL at a target, and at a minimal ROCm folder with our linker and the libraries."""
        self._chip = chip
        self._has_device_libs = device_libs is not None
        rocm = self._tools.private_folder() / "rocm"
        self._tools.write_linker_wrapper(rocm / "llvm/bin/ld.lld", target, linker_comment)
        if device_libs:
            if not os.path.exists(f"{device_libs}/ocml.bc"):
                raise BuildError(f"{device_libs} has no ocml.bc; name the `amdgcn/bitcode` folder")
            (rocm / "amdgcn").mkdir()
            (rocm / "amdgcn/bitcode").symlink_to(device_libs)
        # FlyDSL would take a generic target for CDNA, and emit the wrong buffer descriptors for it.
        os.environ.update(ARCH=target, FLYDSL_GPU_ARCH=chip, ROCM_PATH=str(rocm))

    def _emit_run(self, run: BuilderRun) -> Emitted:
        """Return the kernel that a builder's launcher calls amount to, ready for code generation."""
        release = self._release
        first_call = run.calls[0]
        self._require_same_settings(run.calls)
        options_to_set = first_call.prepared.llvm_options
        if Quirk.DROPPED_SETTINGS not in self._quirks:
            restoring = self._capture.llvm_state.options_to_restore(first_call.llvm_state)
            options_to_set = restoring | options_to_set
        # MLIR knows no generic chipset. The attached target, which LLVM compiles for, stays generic.
        chipset = f"chipset={self._chip}"
        passes = [re.sub(r"chipset=[\w-]+", chipset, text) for text in first_call.prepared.passes]
        *lowering_passes, binary_pass = passes
        has_line_tables = any("debug-info" in text for text in lowering_passes)

        corrects_line_tables = has_line_tables and (
            self._is_for_addresses or Quirk.DOUBLED_FOLDER not in self._quirks
        )
        texts = [call.prepared.text for call in run.calls]
        if has_line_tables:
            texts = [make_locations_relative(text) for text in texts]
        key: Json = {
            "ir": texts[0],
            "passes": lowering_passes,
            "options": self._effective_llvm_options(first_call),
        }
        if len(texts) > 1:
            key["later"] = texts[1:]
        launches = self._read_launches_and_merge(run)
        merged = first_call.prepared.module

        def lower() -> Any:
            # Print and parse the module as FlyDSL does, since only that finalizes some attributes.
            text = merged.operation.get_asm(enable_debug_info=True, assume_verified=True)
            if has_line_tables:
                text = make_locations_relative(text)
            module = release.ir.Module.parse(text, context=release.context)
            release.run_passes(module, lowering_passes, options_to_set)
            if corrects_line_tables:
                text = module.operation.get_asm(enable_debug_info=True, assume_verified=True)
                module = release.ir.Module.parse(
                    correct_debug_information(text), context=release.context
                )
            if not self._has_device_libs:
                device_code.replace_device_library_calls(release, module)
            return module

        def compile_to(output_format: str) -> bytes:
            module = lower()
            last_pass = re.sub(r"format=\w+", f"format={output_format}", binary_pass)
            release.run_passes(module, [last_pass], options_to_set)
            return _extract_object(module)

        return Emitted(
            key=key,
            generate=lambda: compile_to("fatbin"),
            isa_listing=lambda: compile_to("isa").decode(),
            ir_listing=lambda: str(release.jit._extract_llvm_ir(lower())),
            launches=launches,
        )

    def _require_same_settings(self, calls: list[LauncherCall]) -> None:
        """Raise BuildError unless all launchers have the same passes and the same LLVM options."""
        settings = [(call.prepared.passes, self._effective_llvm_options(call)) for call in calls]
        if any(other != settings[0] for other in settings[1:]):
            raise BuildError(
                "its launchers have different compile hints or llvm_options, but one object has only "
                "one set; give all launchers the same settings, or move each into an op of its own"
            )

    def _effective_llvm_options(self, call: LauncherCall) -> Options:
        """Return the LLVM options with which FlyDSL itself would compile a launcher."""
        if Quirk.DROPPED_SETTINGS in self._quirks:
            return call.prepared.llvm_options
        return call.llvm_state | call.prepared.llvm_options

    def _read_launches_and_merge(self, run: BuilderRun) -> tuple[Launch, ...]:
        """Return the launches of all calls, and merge all device code into the first call's module.

        The two steps belong together: the merge erases the launchers, and may rename kernels.
        """
        launches_by_call = [read_launches(self._release, call) for call in run.calls]
        modules = [call.prepared.module for call in run.calls]
        renames_by_call = device_code.merge(self._release, modules)
        launches = []
        for call_launches, renames in zip(launches_by_call, renames_by_call, strict=True):
            for launch in call_launches:
                launches.append(replace(launch, symbol=renames.get(launch.symbol, launch.symbol)))
        if run.ignored_error and launches:
            launches[-1] = replace(launches[-1], gap=f"{BUILDER_FAILED}: {run.ignored_error}")
        return tuple(launches)


def _extract_object(module: Any) -> bytes:
    """Return the one code object that a compiled module holds."""
    gpu = importlib.import_module("flydsl._mlir.dialects.gpu")
    objects: set[bytes] = set()
    for operation in module.body.operations:
        if operation.operation.name == "gpu.binary":
            for attribute in operation.attributes["objects"]:
                objects.add(bytes(gpu.ObjectAttr(attribute).object))
    if len(objects) != 1:
        raise BuildError(f"the launcher made {len(objects)} code objects instead of one")
    return objects.pop()
