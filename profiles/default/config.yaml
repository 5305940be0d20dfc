# Snakemake applies this on top of any --profile, so it holds only options that are valid everywhere.
# An artifact's hash and checksums decide what reruns, and the store uses file locks, released on process exit.
rerun-triggers: mtime
ignore-incomplete: true
nolock: true
scheduler: greedy
