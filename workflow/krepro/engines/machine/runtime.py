"""Provide the data that a GPU's runtime gives a launch: hidden arguments, a packet and a queue."""

import struct

from krepro.common.image import Entry
from krepro.engines.interface import PreparedLaunch
from krepro.engines.machine.address_space import AddressSpace
from krepro.engines.machine.native import steps
from krepro.engines.machine.wave_setup import LaunchAddresses
from krepro.isa.descriptor import KernelDescriptor

_PACKET = struct.Struct("<2x H 3H 2x 3I I I 8x Q 16x")  # HSA's kernel dispatch packet
# Kernels read only the two apertures from HSA's queue.
_QUEUE = struct.pack("<64x I I", steps.LDS_APERTURE >> 32, steps.SCRATCH_APERTURE >> 32)


def fill_hidden_arguments(segment: bytearray, entry: Entry, start: PreparedLaunch) -> None:
    """Write the launch's sizes and the apertures into the hidden arguments. The others become 0."""
    values = {
        "hidden_grid_dims": 3,
        "hidden_dynamic_lds_size": start.dynamic_lds,
        "hidden_shared_base": steps.LDS_APERTURE >> 32,
        "hidden_private_base": steps.SCRATCH_APERTURE >> 32,
    }
    for axis, workgroups, threads in zip("xyz", start.grid, start.block, strict=True):
        values[f"hidden_block_count_{axis}"] = workgroups
        values[f"hidden_group_size_{axis}"] = threads
    for kind, size, offset, _ in entry.hidden_arguments:
        segment[offset : offset + size] = values.get(kind, 0).to_bytes(size, "little")


def add_launch_data(
    space: AddressSpace, segment: bytes, start: PreparedLaunch, descriptor: KernelDescriptor
) -> LaunchAddresses:
    """Add a launch's arguments, dispatch packet and queue to the address space."""
    arguments = space.add_constant("the arguments", segment)
    grid_in_threads = [
        workgroups * threads % (1 << 32)
        for workgroups, threads in zip(start.grid, start.block, strict=True)
    ]
    lds_size = descriptor.lds_size + start.dynamic_lds
    dimensions = 3
    packet = _PACKET.pack(
        dimensions, *start.block, *grid_in_threads, descriptor.scratch_size, lds_size, arguments
    )
    return LaunchAddresses(
        packet=space.add_constant("the dispatch packet", packet),
        queue=space.add_constant("the queue", _QUEUE),
        arguments=arguments,
    )
