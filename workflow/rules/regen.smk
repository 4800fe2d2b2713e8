# No tracked folder is an output: Snakemake would delete it before the job, and judge it by mtime.
# The outputs are files of this run alone, and the plan decides from content which are asked for.


rule regen:
    """Compile what is stale or missing. Narrow it with --config ops=A,B targets=X,Y names=N."""
    input:
        pipeline.recorded,
    localrule: True


# It has no command, and Snakemake leaves the outputs of such a rule where they are.
rule regen_folder:
    """The same for one folder, named by its pointer."""
    input:
        pipeline.regenerated_folder,
    output:
        "{op}/{target}.dvc",
    wildcard_constraints:
        op=".+",
        target=pipeline.target_pattern,
    localrule: True


rule validate:
    """Check that the toolchain is unchanged, and put each row to its op's predicate."""
    output:
        "build/runs/{run}/validated",
    log:
        "build/logs/runs/{run}/validate.log",
    wildcard_constraints:
        run=pipeline.run_pattern,
    localrule: True
    shell:
        "krepro --log {log} job validate {wildcards.run}"


rule compile:
    """Compile one batch of objects, aside."""
    input:
        "build/runs/{run}/validated",
    output:
        "build/runs/{run}/batch-{batch}",
    log:
        "build/logs/runs/{run}/compile-{batch}.log",
    wildcard_constraints:
        run=pipeline.run_pattern,
        batch="[0-9]+",
    priority: lambda wildcards: -int(wildcards.batch)
    shell:
        "krepro --log {log} job compile {wildcards.run} {wildcards.batch}"


rule record:
    """Swap the folders in, and write their digests, locks and pointers."""
    # On one machine it usually has no input, and validates and compiles the objects itself.
    input:
        pipeline.batches,
    output:
        "build/runs/{run}/recorded",
    log:
        "build/logs/runs/{run}/record.log",
    wildcard_constraints:
        run=pipeline.run_pattern,
    threads: pipeline.threads_to_record
    localrule: True
    shell:
        "krepro --log {log} job record {wildcards.run}"
