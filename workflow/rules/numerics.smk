rule numerics:
    """Regenerate, then run each kernel on the CPU against its op's reference."""
    input:
        pipeline.regenerated,
    params:
        narrowing=pipeline.narrowing,
    threads: workflow.cores or 1
    localrule: True
    shell:
        "krepro numerics {params.narrowing}"
