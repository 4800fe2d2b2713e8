# dvc.yaml defines the final stages, so that each step is defined once.


rule stages:
    """Regenerate, then describe, pack and check the shards."""
    input:
        pipeline.regenerated,
    output:
        touch(f"{pipeline.run}/packed"),
    params:
        command=pipeline.final_stages,
    localrule: True
    shell:
        "{params.command}"
