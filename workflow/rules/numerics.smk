rule numerics:
    """Regenerate, then run each object on the CPU against its op's reference."""
    input:
        pipeline.recorded,
    log:
        f"{pipeline.logs}/numerics.log",
    params:
        filters=pipeline.filters,
        names=pipeline.names,
    threads: workflow.cores or 1
    localrule: True
    shell:
        "krepro --log {log} numerics --jobs {threads} {params.filters} {params.names}"
