# Each of the four commands regenerates, and ends in one local job that runs the plain command.
# On a cluster, jobs of `check_batch` first do the costly part, and that job takes their outcomes.
# A user's rule may replace `lint` or `audit`, so `pipeline.checked` makes those two local.


rule numerics:
    """Regenerate, then run each object on the CPU against its op's reference."""
    input:
        pipeline.checked("numerics"),
    log:
        f"{pipeline.logs}/numerics.log",
    params:
        run=pipeline.name,
        filters=pipeline.filter_flags,
        names=pipeline.name_flags,
    threads: workflow.cores or 1
    localrule: True
    shell:
        "krepro --log {log} job verdict {params.run} "
        "numerics --jobs {threads} {params.filters} {params.names}"


rule publish:
    """Regenerate, lint, check numerics, push, then read every blob back and repair any that is damaged."""
    input:
        pipeline.checked("publish"),
    log:
        f"{pipeline.logs}/publish.log",
    params:
        run=pipeline.name,
        filters=pipeline.whole_folder_flags("published"),
    threads: workflow.cores or 1
    localrule: True
    shell:
        "krepro --log {log} job verdict {params.run} publish --jobs {threads} {params.filters}"


if pipeline.offers_rule("lint"):

    rule lint:
        """Regenerate, then look for missing waits and hazards in each object's machine code."""
        input:
            pipeline.checked("lint"),
        log:
            f"{pipeline.logs}/lint.log",
        params:
            run=pipeline.name,
            filters=pipeline.filter_flags,
            names=pipeline.name_flags,
        threads: workflow.cores or 1
        shell:
            "krepro --log {log} job verdict {params.run} "
            "lint --jobs {threads} {params.filters} {params.names}"


if pipeline.offers_rule("audit"):

    rule audit:
        """Regenerate, then audit and rebuild. Choose with --config rebuild=N seed=N repeat=N."""
        input:
            pipeline.checked("audit"),
            pipeline.packed_if_asked_for,
        log:
            f"{pipeline.logs}/audit.log",
        params:
            run=pipeline.name,
            filters=pipeline.whole_folder_flags("audited"),
            rebuilds=pipeline.rebuild_flags,
        threads: workflow.cores or 1
        shell:
            "krepro --log {log} job verdict {params.run} "
            "audit --jobs {threads} {params.filters} {params.rebuilds}"


checkpoint plan_checks:
    """Wait for the regeneration, since the batches can be planned only once its objects are known."""
    input:
        "build/runs/{run}/recorded",
    output:
        touch("build/runs/{run}/ready-to-plan"),
    wildcard_constraints:
        run=pipeline.run_pattern,
    localrule: True


rule check_batch:
    """Lint, run or rebuild one batch of objects, and save the outcomes."""
    input:
        pipeline.planned_batches,
    output:
        "build/runs/{run}/{command}/outcomes-{batch}",
    log:
        "build/logs/runs/{run}/check_batch-{command}-{batch}.log",
    wildcard_constraints:
        run=pipeline.run_pattern,
        command="[a-z]+",
        batch="[0-9]+",
    priority: lambda wildcards: -int(wildcards.batch)
    shell:
        "krepro --log {log} job check_batch --jobs {threads} "
        "{wildcards.run} {wildcards.command} {wildcards.batch}"
