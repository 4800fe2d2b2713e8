# No rule has a conda environment, which is all that `snakemake --lint` asks for. Each only calls
# krepro, whose compilers come from a hashed requirements file.

from snakemake.utils import min_version

from krepro.cli.snakemake import Pipeline

min_version("9.27")

pipeline = Pipeline(workflow)


onstart:
    pipeline.on_start(log)


include: "regen.smk"
include: "stages.smk"
include: "checks.smk"
