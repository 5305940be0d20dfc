"""Calls the function that the rule names in its `call` parameter, and stores the output as an artifact."""

from pathlib import Path

from saraug.store.build import build_artifact
from saraug.store.job_log import capture_job_log

with capture_job_log(snakemake.log[0]):
    build_artifact(snakemake.params["call"], Path(snakemake.output[0]), snakemake.threads)
