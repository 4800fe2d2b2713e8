"""Format an object's launches and the GPU resources that its kernels use."""

from collections.abc import Iterator

from krepro.model.launches import describe_gap, describe_launch
from krepro.model.lock import BuiltObject
from krepro.model.measures import measure_kernel


def launch_lines(built: BuiltObject, *, has_source: bool) -> Iterator[str]:
    """Yield the signature of each launch, followed by its grid, block and other fields."""
    if not built.launches:
        advice = "; regenerate it, or declare it under `kernels` in op.yaml" if has_source else ""
        yield f"not recorded{advice}"
    for number, launch in enumerate(built.launches, start=1):
        fields = describe_launch(launch)
        arguments = fields.pop("arguments")
        signature = launch.symbol if launch.parameters is None else launch.symbol + arguments
        yield f"{number}. {signature}" if len(built.launches) > 1 else signature
        for name, text in fields.items():
            yield f"  {name} {text}"
        if gap := describe_gap(launch):
            yield f"  {gap}"


def resource_lines(built: BuiltObject, target: str) -> Iterator[str]:
    """Yield a line for each kernel, with its registers, memory, spills and occupancy."""
    for kernel in built.kernels:
        measures = measure_kernel(kernel, built, target)
        waves = "unknown" if measures.occupancy is None else f"{measures.occupancy} waves per SIMD"
        stack = " and a dynamic stack" if kernel.has_dynamic_stack else ""
        yield (
            f"{kernel.symbol}: {kernel.vgprs} VGPRs, {kernel.agprs} AGPRs, {kernel.sgprs} SGPRs, "
            f"LDS {measures.lds_bytes} bytes, scratch {kernel.scratch_bytes} bytes{stack}, "
            f"spills {kernel.vgpr_spills} VGPRs and {kernel.sgpr_spills} SGPRs, occupancy {waves}"
        )
