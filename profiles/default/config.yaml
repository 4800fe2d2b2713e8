cores: all
scheduler: greedy
# krepro decides staleness from content and takes a mutex that cannot go stale.
nolock: true
drop-metadata: true
# The jobs report each object, which says more than Snakemake's account of the batches.
quiet: [progress, host]
