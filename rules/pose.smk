rule fit_phase_history:
    """Estimate the scattering coefficients of complex chips, by Eqs. (1) and (2)."""
    input:
        chips=plan.select_inputs("chips"),
    output:
        directory(STORE / "estimates/{artifact}"),
    log:
        LOGS / "estimates/{artifact}.log",
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        call=plan.bind_function("saraug.jobs.estimate:estimate_phase_history"),
    script:
        "../workflow/scripts/call_function.py"


rule synthesize_poses:
    """Synthesize chips at other azimuths from an estimate, and apply any later steps."""
    input:
        estimate=plan.select_inputs("chips"),
        references=plan.select_inputs("steps"),
    output:
        directory(STORE / "poses/{artifact}"),
    log:
        LOGS / "poses/{artifact}.log",
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        mem_mb=1500,
        runtime=30,
    params:
        call=plan.bind_function("saraug.jobs.steps:run_steps"),
    script:
        "../workflow/scripts/call_function.py"
