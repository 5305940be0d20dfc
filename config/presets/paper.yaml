# All of the paper on its own data, with ten seeds. What `data_dir` lacks is downloaded.
studies: [public_data, pose, clutter, contrast, sample_data, ood, ood_grids, standard, sample_tuned, tuned, unlabelled]
seeds: 10
