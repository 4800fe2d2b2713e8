rule publish:
    """Regenerate, lint, check numerics, push, then read every blob back and repair any that is damaged."""
    input:
        pipeline.recorded,
    log:
        f"{pipeline.logs}/publish.log",
    params:
        filters=pipeline.whole_folder_flags,
    threads: workflow.cores or 1
    localrule: True
    shell:
        "krepro --log {log} publish --jobs {threads} {params.filters}"
