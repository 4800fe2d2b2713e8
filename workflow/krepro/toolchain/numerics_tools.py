"""Find the tools and libraries that the engines of `krepro numerics` need on this machine."""

import os
from collections.abc import Mapping
from pathlib import Path

from krepro.common.hip import Gpu, Hip, HipError
from krepro.common.requests import EngineSettings
from krepro.errors import KreproError
from krepro.model.workspace import Workspace
from krepro.toolchain import requirements
from krepro.toolchain.environment import Toolchain, toolchains_folder
from krepro.toolchain.llvm_wheel import find_llvm

_HIP_NAMES = ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6")
# The prefixes of the variables that choose a device, or that configure ROCm's runtime, its profilers
# or its simulator.
_GPU_VARIABLES = ("HIP_", "HSA_", "ROC", "AMD_", "GPU_", "CUDA_VISIBLE_DEVICES", "LD_PRELOAD")


def find_machine_engine_tools(workspace: Workspace) -> EngineSettings:
    """Return the paths that the machine engine needs: its cache, LLVM's library and a C compiler.

    The compiler is that of the workspace's default toolchain. It builds the interpreter for ops
    whose own toolchain has none.
    """
    toolchain = Toolchain(requirements.read(workspace, workspace.params.toolchain.requirements))
    zig = next(toolchain.folder.glob("lib/python*/site-packages/ziglang/zig"), None)
    return EngineSettings(
        cache=str(toolchains_folder() / "engines"),
        library=find_llvm(),
        fallback_zig=str(zig) if zig else None,
    )


def find_gpu(library: Path | None) -> tuple[EngineSettings, Gpu]:
    """Load HIP, and return the GPU engine's settings together with HIP's first device.

    Unless `library` names HIP's library, it is searched for under ROCm's folder and then on the
    library path. Raises KreproError if there is no library or no device.
    """
    rocm = Path(os.environ.get("ROCM_PATH") or "/opt/rocm", "lib").absolute()
    if library:
        candidates = [str(library)]
    else:
        candidates = [str(rocm / name) for name in _HIP_NAMES]
        candidates += _HIP_NAMES
    for name in candidates:
        try:
            return EngineSettings(library=name), Hip(name).gpu()
        except HipError as error:
            raise KreproError(
                f"{name}: finds no device ({error}); run this on a machine with an AMD GPU and its driver"
            ) from None
        except OSError as error:
            if library:
                raise KreproError(
                    f"--hip-library: {error}; give the path of {_HIP_NAMES[0]}"
                ) from None
    raise KreproError(
        f"HIP's library, {_HIP_NAMES[0]}, is neither in {rocm} nor on the library path; "
        "install ROCm, set ROCM_PATH, or give --hip-library FILE"
    )


def gpu_environment() -> Mapping[str, str]:
    """Return the user's environment variables that a worker needs for running on the GPU."""
    return {name: value for name, value in os.environ.items() if name.startswith(_GPU_VARIABLES)}
