rule summarize:
    """Compute an experiment's metrics, findings, tables and figures from its scores and measurements."""
    input:
        audit=plan.select_inputs("audit"),
        models_and_scores=plan.select_inputs("runs"),
        measurements=plan.select_inputs("measurements"),
        gallery_sets=plan.select_inputs("gallery_sets"),
    output:
        report(directory(STORE / "results/{artifact}"), patterns=["public/figures/{figure}.png"], category="Figures"),
    log:
        LOGS / "results/{artifact}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=4000,
        runtime=20,
    params:
        call=plan.bind_function("saraug.jobs.summarize:summarize_experiment"),
    script:
        "../workflow/scripts/call_function.py"


rule build_report:
    """Render all current results as one HTML page."""
    input:
        results=plan.select_inputs("results"),
    output:
        directory(STORE / "reports/{artifact}"),
    log:
        LOGS / "reports/{artifact}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=1000,
        runtime=5,
    params:
        call=plan.bind_function("saraug.jobs.report:write_report"),
    script:
        "../workflow/scripts/call_function.py"
