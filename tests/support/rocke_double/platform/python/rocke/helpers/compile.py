"""Older versions of rocKE have none of this. A test deletes the file to get one of those."""

import os
from dataclasses import dataclass
from types import SimpleNamespace

from rocke.core.ir import KernelDef
from rocke.core.lower_llvm import lower_kernel_to_llvm


@dataclass
class KernelModule:
    primary: KernelDef
    companions: dict

    @property
    def kernels(self):
        return (self.primary, *self.companions.values())


def lower_kernel_for_code_object(kernel, *, arch):
    """The attribute `more_options` gives options that krepro could learn in no other way."""
    options = ["-O3"]
    if kernel.attrs.get("mfma_vgpr_form"):
        options += ["-mllvm", "-amdgpu-mfma-vgpr-form"]
    options += kernel.attrs.get("more_options", [])
    flavor = os.environ["ROCKE_LLVM_FLAVOR"]
    return SimpleNamespace(
        kernel_name=kernel.name,
        llvm_text=lower_kernel_to_llvm(kernel, llvm_flavor=flavor, arch=arch),
        isa=f"amdgcn-amd-amdhsa--{arch}",
        options=tuple(options),
    )
