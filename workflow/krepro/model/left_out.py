"""Counts what a command passes over in the files that it is given."""

from dataclasses import dataclass


@dataclass
class LeftOut:
    """The counts of what needs no reading."""

    other_files: int = 0  # with no GPU code
    not_selected: int = 0  # objects that a filter excludes
    without_kernels: int = 0  # objects of source files that define no kernel
