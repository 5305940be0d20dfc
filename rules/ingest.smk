rule download:
    """Download a public data set to the shared cache. It runs locally, as compute nodes often have no network."""
    output:
        directory(STORE / "downloads/{artifact}"),
    log:
        LOGS / "downloads/{artifact}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        downloads=1,
        mem_mb=1000,
        runtime=120,
    params:
        call=plan.bind_function("saraug.jobs.download:download_dataset"),
    script:
        "../workflow/scripts/call_function.py"


rule simulate:
    """Simulate vehicles and clutter, and write them in the file layouts of the real data sets."""
    output:
        directory(STORE / "raw/{artifact}"),
    log:
        LOGS / "raw/{artifact}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=1000,
        runtime=15,
    params:
        call=plan.bind_function("saraug.jobs.simulate:simulate_datasets"),
    script:
        "../workflow/scripts/call_function.py"


rule ingest:
    """Read a data set into a chip set. The user's files are not declared inputs: the hash has their fingerprint."""
    input:
        simulated_or_downloaded=plan.select_inputs("files"),
    output:
        directory(STORE / "ingested/{artifact}"),
    log:
        LOGS / "ingested/{artifact}.log",
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        mem_mb=1000,
        runtime=15,
    params:
        call=plan.bind_function("saraug.jobs.ingest:ingest_dataset"),
    script:
        "../workflow/scripts/call_function.py"


rule prepare_chips:
    """Apply inexpensive steps, such as selection and rendering, to chip sets."""
    input:
        chips=plan.select_inputs("chips"),
        references=plan.select_inputs("steps"),
    output:
        directory(STORE / "chips/{artifact}"),
    log:
        LOGS / "chips/{artifact}.log",
    group:
        plan.job_group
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
