rule numerics:
    """Regenerate, then run each object on the CPU against its op's reference."""
    input:
        pipeline.recorded,
    log:
        f"{pipeline.logs}/numerics.log",
    params:
        filters=pipeline.filter_flags,
        names=pipeline.name_flags,
    threads: workflow.cores or 1
    localrule: True
    shell:
        "krepro --log {log} numerics --jobs {threads} {params.filters} {params.names}"
