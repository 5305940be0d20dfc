rule import_model:
    """Copy a model file that the config names into the store, so that it cannot change during the run."""
    output:
        directory(STORE / "imported/{artifact}"),
    log:
        LOGS / "imported/{artifact}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=200,
        runtime=5,
    params:
        call=plan.bind_function("saraug.jobs.import_model:import_model"),
    script:
        "../workflow/scripts/call_function.py"


rule audit:
    """Check an experiment's sets for data leakage. It has priority, so that a leak stops the run before training."""
    input:
        training_and_test_sets=plan.select_inputs("cases"),
    output:
        directory(STORE / "audits/{artifact}"),
    log:
        LOGS / "audits/{artifact}.log",
    priority: 10
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=1000,
        runtime=10,
    params:
        call=plan.bind_function("saraug.jobs.audit:audit_experiment"),
    script:
        "../workflow/scripts/call_function.py"


rule train:
    """Train one model, for one network, objective and seed. A retry resumes from the last saved epoch."""
    input:
        chips=plan.select_inputs("sets.chips"),
        measured=plan.select_inputs("sets.measured"),
        outliers=plan.select_inputs("sets.outliers"),
        clutter=plan.select_inputs("sets.clutter"),
        start_from=plan.select_inputs("sets.start_from"),
        steps_like=plan.select_inputs("steps_like"),
    output:
        directory(STORE / "models/{artifact}"),
    log:
        LOGS / "models/{artifact}.log",
    conda:
        ENVIRONMENT
    threads: plan.get_training_threads
    resources:
        **plan.gpu_resources,
        mem_mb=3000,
        runtime=480,
    params:
        call=plan.bind_function("saraug.jobs.train:train_model"),
    script:
        "../workflow/scripts/call_function.py"
