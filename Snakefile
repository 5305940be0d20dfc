from snakemake.utils import min_version

min_version("9.27.2")

from saraug.planning.rules import Rules

# `config` holds only the user's values. `Rules` merges them over the defaults and the preset.
plan = Rules(config, workflow, ancient)
STORE, LOGS, ENVIRONMENT = plan.results_dir / "store", plan.results_dir / "logs", str(plan.environment)


wildcard_constraints:
    artifact=r"\w+-[0-9a-f]{16}",
    experiment=r"\w+",


rule all:
    default_target: True
    input:
        plan.select_targets(*plan.experiments),


include: "rules/ingest.smk"
include: "rules/pose.smk"
include: "rules/clutter.smk"
include: "rules/contrast.smk"
include: "rules/train.smk"
include: "rules/unlabelled.smk"
include: "rules/evaluate.smk"
include: "rules/report.smk"
include: "rules/publish.smk"
