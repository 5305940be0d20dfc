rule publish:
    """Copy an experiment's results to metrics/, tables/, figures/ and models/."""
    input:
        results=plan.get_results_input,
    output:
        report(plan.results_dir / "metrics/{experiment}.csv", category="Metrics"),
    log:
        LOGS / "publish/{experiment}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=200,
        runtime=5,
    params:
        context=plan.get_publish_context,
    script:
        "../workflow/scripts/publish.py"


rule publish_report:
    """Copy the report to report.html, and move results that no longer match the config to outdated/."""
    input:
        page=plan.get_report_input,
    output:
        plan.results_dir / "report.html",
    log:
        LOGS / "publish/report.html.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=200,
        runtime=5,
    params:
        context=plan.get_publish_context,
        outdated_experiments=plan.find_outdated_experiments,
    script:
        "../workflow/scripts/publish.py"


plan.finalize_rules()

for experiment in plan.experiments:

    rule:
        """Build one experiment's metrics, and the report."""
        name:
            experiment
        input:
            plan.select_targets(experiment),
