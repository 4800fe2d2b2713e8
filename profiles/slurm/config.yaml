# Snakemake reads profiles/default as well. Add your partition and account here, or as flags.
executor: slurm
jobs: 64
default-resources:
  mem_mb: 4096
  runtime: 60
# sacct needs an accounting database, and squeue does not. squeue needs a MinJobAge of 300 seconds,
# Slurm's default, or a job can end and vanish between two looks, and the run waits for ever.
# Keep slurm-init-seconds-before-status-checks at 40: the plugin's guard against that is three times it.
slurm-status-command: squeue
seconds-between-status-checks: 2
latency-wait: 60
# Set no retries: krepro retries the jobs that a node loses, and that key would retry failed checks too.
