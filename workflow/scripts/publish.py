"""Copies an artifact's public files to the results directory, and archives outdated outputs."""

from pathlib import Path

from saraug.store.job_log import capture_job_log
from saraug.store.publish import REPORT_FILE_NAME, archive_outdated_outputs, publish_artifact

results_dir, study, options = snakemake.params["context"]
with capture_job_log(snakemake.log[0]):
    for experiment in snakemake.params.get("outdated_experiments", []):
        archive_outdated_outputs(Path(results_dir), experiment)
    name = snakemake.wildcards.get("experiment", REPORT_FILE_NAME)
    publish_artifact(Path(snakemake.input[0]), Path(results_dir), name, study, options)
