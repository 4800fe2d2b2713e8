import os


def lower_kernel_to_llvm(kernel, *, llvm_flavor=None, arch=None):
    """Spells what it was asked into the argument's name, which reaches the object's metadata."""
    if kernel.text:
        return kernel.text
    asked = f"{os.environ['ROCKE_BACKEND']}_{llvm_flavor}_{arch}"
    return f"define amdgpu_kernel void @{kernel.name}(i32 %{asked}) {{ ret void }}"
