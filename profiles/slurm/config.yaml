# Add your site's `slurm_account` and `slurm_partition` under `default-resources`.
# With `--config device=cuda`, each training and scoring job requests a GPU.
executor: slurm
jobs: 200
latency-wait: 60
retries: 1
# Short jobs are submitted in job groups. The rules group them by their depth in the DAG.
group-components: [depth2=4, depth3=4, depth4=4, depth5=4, depth6=4, depth7=4, depth8=4, depth9=4, depth10=4]
