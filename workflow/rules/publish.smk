rule publish:
    """Regenerate, push, then read every blob back and repair those that are lost or corrupt."""
    input:
        pipeline.recorded,
    log:
        f"{pipeline.logs}/publish.log",
    params:
        narrowing=pipeline.narrowing,
    localrule: True
    shell:
        "krepro --log {log} publish {params.narrowing}"
