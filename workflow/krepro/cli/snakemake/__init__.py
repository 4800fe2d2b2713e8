"""Connect Snakemake to krepro. A Snakefile and krepro's rules import this package."""

from krepro.cli.snakemake.internals import RULES
from krepro.cli.snakemake.pipeline import Pipeline

__all__ = ["RULES", "Pipeline"]
