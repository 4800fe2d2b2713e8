# No tracked folder is an output: Snakemake would delete it before the job, and judge it by mtime.
# The outputs are files of this run alone, and the plan decides from content which are asked for.


wildcard_constraints:
    run="build/runs/[0-9a-f]+",
    batch="[0-9]+",


rule regen:
    """Compile what is stale or missing. Narrow it with --config ops=A,B targets=X,Y."""
    input:
        pipeline.regenerated,
    localrule: True


rule vet:
    """Check the toolchain against its pin, and each row against its op's predicate."""
    output:
        "{run}/vetted",
    localrule: True
    shell:
        "krepro job vet {output}"


rule compile:
    """Compile one batch of objects, aside."""
    input:
        "{run}/vetted",
    output:
        "{run}/batch-{batch}",
    priority: lambda wildcards: -int(wildcards.batch)
    shell:
        "krepro job compile {output}"


rule record:
    """Swap the folders in, and write their digests, locks and pointers."""
    input:
        pipeline.batches,
    output:
        "{run}/recorded",
    localrule: True
    shell:
        "krepro job record {output}"
