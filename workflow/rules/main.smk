from snakemake.utils import min_version

from krepro.cli.snakemake import Pipeline

min_version("9.27")

pipeline = Pipeline(workflow, config)


onstart:
    pipeline.begin()


onsuccess:
    pipeline.end()


onerror:
    pipeline.end()


include: "regen.smk"
include: "stages.smk"
include: "numerics.smk"
include: "publish.smk"
