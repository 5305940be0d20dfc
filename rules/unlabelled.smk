rule graph:
    """Build the k-NN graph of unlabelled chips. It uses no labels, so new labels do not rebuild it."""
    input:
        chips=plan.select_inputs("chips"),
        graph_source_chips=plan.select_inputs("graph_source_chips"),
    output:
        directory(STORE / "graphs/{artifact}"),
    log:
        LOGS / "graphs/{artifact}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=2000,
        runtime=20,
    params:
        call=plan.bind_function("saraug.jobs.graph:build_graph"),
    script:
        "../workflow/scripts/call_function.py"


rule propose_labels:
    """Assign pseudo-labels from the graph and the supervised model, and select the chips to label next."""
    input:
        model=plan.select_inputs("model"),
        graph=plan.select_inputs("graph"),
        chips=plan.select_inputs("adaptation_inputs"),
    output:
        directory(STORE / "proposals/{artifact}"),
    log:
        LOGS / "proposals/{artifact}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **plan.gpu_resources,
        mem_mb=3000,
        runtime=30,
    params:
        call=plan.bind_function("saraug.jobs.unlabelled:propose_labels"),
    script:
        "../workflow/scripts/call_function.py"


rule adapt:
    """Fine-tune the model on pseudo-labels, and fit its OOD detector and threshold."""
    input:
        proposals=plan.select_inputs("pseudo_labels"),
        chips=plan.select_inputs("adaptation_inputs"),
    output:
        directory(STORE / "adapted/{artifact}"),
    log:
        LOGS / "adapted/{artifact}.log",
    conda:
        ENVIRONMENT
    threads: plan.get_training_threads
    resources:
        **plan.gpu_resources,
        mem_mb=4000,
        runtime=480,
    params:
        call=plan.bind_function("saraug.jobs.unlabelled:adapt_model"),
    script:
        "../workflow/scripts/call_function.py"
