"""Find on this machine what the engines of `krepro numerics` need."""

import importlib.metadata
import os
from collections.abc import Mapping
from pathlib import Path

from krepro.common.hip import Gpu, Hip, HipError
from krepro.common.orders import EngineOrder
from krepro.errors import KreproError
from krepro.model.workspace import Workspace
from krepro.toolchain import requirements
from krepro.toolchain.environment import Toolchain, toolchains_folder

DISASSEMBLER = "rocm-bindings-compiler"
_HIP_NAMES = ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6")
# Those that choose a device, or that set up ROCm's runtime, its profilers or its simulator.
_GPU_VARIABLES = ("HIP_", "HSA_", "ROC", "AMD_", "GPU_", "CUDA_VISIBLE_DEVICES", "LD_PRELOAD")


def disassembler() -> importlib.metadata.Distribution | None:
    """It is one of krepro's own requirements, where it has a wheel."""
    return next(iter(importlib.metadata.distributions(name=DISASSEMBLER)), None)


def on_the_cpu(workspace: Workspace) -> EngineOrder:
    wheel = disassembler()
    usual = Toolchain(requirements.read(workspace, workspace.params.toolchain.requirements))
    zig = next(usual.folder.glob("lib/python*/site-packages/ziglang/zig"), None)
    return EngineOrder(
        cache=str(toolchains_folder() / "engines"),
        library=str(wheel.locate_file("rocm/bindings/llvm/libLLVM.so")) if wheel else None,
        spare_zig=str(zig) if zig else None,
    )


def find_gpu(library: Path | None) -> tuple[EngineOrder, Gpu]:
    """HIP's library, and the device that it shows."""
    rocm = Path(os.environ.get("ROCM_PATH") or "/opt/rocm", "lib").absolute()
    usual = [*(str(rocm / name) for name in _HIP_NAMES), *_HIP_NAMES]
    for name in [str(library)] if library else usual:
        try:
            return EngineOrder(library=name), Hip(name).gpu()
        except HipError as error:
            raise KreproError(
                f"{name}: finds no device ({error}); run this on a machine with an AMD GPU and its driver"
            ) from None
        except OSError as error:
            if library:
                raise KreproError(f"--hip-library: {error}; name a {_HIP_NAMES[0]}") from None
    raise KreproError(
        f"HIP's library, {_HIP_NAMES[0]}, is neither in {rocm} nor on the library path; "
        "install ROCm, set ROCM_PATH, or give --hip-library FILE"
    )


def gpu_environment() -> Mapping[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(_GPU_VARIABLES)}
