"""Connect Snakemake to krepro. A Snakefile and krepro's rules import this package."""

from krepro import bundled
from krepro.cli.snakemake.pipeline import Pipeline

__all__ = ["RULES", "Pipeline"]

RULES = bundled.ROOT / "workflow/rules"
