rule contrast_variant:
    """Apply one contrast level to chips."""
    input:
        chips=plan.select_inputs("chips"),
    output:
        directory(STORE / "contrast/{artifact}"),
    log:
        LOGS / "contrast/{artifact}.log",
    group:
        plan.job_group
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=1000,
        runtime=10,
    params:
        call=plan.bind_function("saraug.jobs.steps:run_steps"),
    script:
        "../workflow/scripts/call_function.py"
