"""Reproducible ahead-of-time AMD GPU kernels. docs/architecture.md maps the package."""

__version__ = "0.2.0"
