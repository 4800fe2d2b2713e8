# Snakemake reads profiles/default as well. Add your partition and account here, or as flags.
executor: slurm
jobs: 64
default-resources:
  mem_mb: 4096
  runtime: 60
# sacct needs an accounting database, and squeue does not. It needs a MinJobAge that keeps ended jobs listed.
slurm-status-command: squeue
# A batch is short, and the plugin would wait 40 seconds before it first looks.
slurm-init-seconds-before-status-checks: 2
seconds-between-status-checks: 2
latency-wait: 60
