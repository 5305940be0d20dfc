rule transfer_clutter:
    """Build a pool of clutter chips, or transfer vehicles into clutter from a pool."""
    input:
        chips=plan.select_inputs("chips"),
        pool=plan.select_inputs("steps"),
    output:
        directory(STORE / "clutter/{artifact}"),
    log:
        LOGS / "clutter/{artifact}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        call=plan.bind_function("saraug.jobs.steps:run_steps"),
    script:
        "../workflow/scripts/call_function.py"
