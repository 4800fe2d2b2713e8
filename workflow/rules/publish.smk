rule publish:
    """Regenerate, push, then read every blob back and repair those that are lost or corrupt."""
    input:
        pipeline.regenerated,
    params:
        narrowing=pipeline.narrowing,
    localrule: True
    shell:
        "krepro publish {params.narrowing}"
