rule score:
    """Compute per-chip predictions and OOD scores on the test sets, and save the model with its threshold."""
    input:
        model=plan.select_inputs("model"),
        test_sets=plan.select_inputs("sets"),
        training_chips=plan.select_inputs("fitting"),
        calibration_chips=plan.select_inputs("deployment"),
    output:
        directory(STORE / "scores/{artifact}"),
    log:
        LOGS / "scores/{artifact}.log",
    group:
        None if plan.gpu_resources else plan.job_group
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **plan.gpu_resources,
        mem_mb=2500,
        runtime=20,
    params:
        call=plan.bind_function("saraug.jobs.score:score_model"),
    script:
        "../workflow/scripts/call_function.py"


rule measure:
    """Compute a metric that needs no training: pose fidelity, mask overlap or background levels."""
    input:
        estimate=plan.select_inputs("estimate"),
        chips=plan.select_inputs("chips"),
        sets=plan.select_inputs("sets"),
    output:
        directory(STORE / "measurements/{artifact}"),
    log:
        LOGS / "measurements/{artifact}.log",
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        mem_mb=1500,
        runtime=20,
    params:
        call=plan.bind_function(
            "saraug.jobs.fidelity:measure_fidelity",
            "saraug.jobs.mask_overlap:measure_mask_overlap",
            "saraug.jobs.background:measure_background_levels",
        ),
    script:
        "../workflow/scripts/call_function.py"
