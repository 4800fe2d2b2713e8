"""Spread lint, numerics and the audit's rebuilds over the jobs of a cluster.

1. `plan` lists the objects that a command would check, and splits those not cached into batches.
2. `batches` checks one batch in each job, and saves the outcomes in the run's folder.
3. `collect` hands those outcomes to the plain command, which gives the verdict.
"""
