# dvc.yaml defines the final stages, so that each step is defined once.


rule stages:
    """Regenerate, then describe, pack and check the shards."""
    input:
        pipeline.recorded,
    output:
        touch(f"{pipeline.run}/packed"),
    log:
        f"{pipeline.logs}/stages.log",
    params:
        run=pipeline.name,
        flags=pipeline.stage_flags,
    localrule: True
    shell:
        "krepro --log {log} job stages {params.run} {params.flags}"
