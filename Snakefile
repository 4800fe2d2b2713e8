# snakemake regen   compiles what is stale, and records it
# snakemake         does that, then runs the final stages of dvc.yaml

from krepro.cli.snakemake import RULES


include: RULES / "main.smk"


rule all:
    input:
        rules.stages.output,
    default_target: True
