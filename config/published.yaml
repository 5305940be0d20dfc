# Figures of Geng et al., "Target Recognition in SAR Images by Deep Learning with Training Data Augmentation",
# Sensors 2023. A row ends with the mean and the standard deviation, in percent.
# `shape` is the published table's: what runs down and across it, and how a name is split into two of those.
# A `free` column also admits values that the paper lacks, such as our control `unregistered`.
figure1:
  title: Section 1, with a tuned ResNet18 that the paper does not describe
  classes: 3
  seeds: 10
  columns: [model, train_set, test_set, metric]
  rows:
    - [resnet18, display, display, accuracy, 97.2, null]
    - [resnet18, display, balanced, accuracy, 65.3, null]
    - [resnet18, balanced, balanced, accuracy, 88.5, null]
table3:
  title: Table 3
  shape: {down: [objective, model], across: [train_set]}
  classes: 5
  seeds: 10
  columns: [model, objective, train_set, metric]
  rows:
    - [resnet18, at, measured, accuracy, 83.7, 4.35]
    - [resnet18, at, aug1, accuracy, 97.4, 1.00]
    - [resnet18, at, aug2, accuracy, 97.8, 0.16]
    - [aconvnet, at, measured, accuracy, 68.3, 1.22]
    - [aconvnet, at, aug1, accuracy, 95.6, 0.95]
    - [aconvnet, at, aug2, accuracy, 96.4, 0.69]
    - [smpl, at, measured, accuracy, 56.6, 2.33]
    - [smpl, at, aug1, accuracy, 96.4, 0.59]
    - [smpl, at, aug2, accuracy, 96.6, 0.64]
    - [resnet18, lsm, measured, accuracy, 75.1, 8.80]
    - [resnet18, lsm, aug1, accuracy, 95.1, 3.41]
    - [resnet18, lsm, aug2, accuracy, 95.2, 2.61]
    - [aconvnet, lsm, measured, accuracy, 73.0, 5.37]
    - [aconvnet, lsm, aug1, accuracy, 97.0, 0.74]
    - [aconvnet, lsm, aug2, accuracy, 97.2, 0.35]
    - [smpl, lsm, measured, accuracy, 61.3, 3.37]
    - [smpl, lsm, aug1, accuracy, 97.6, 0.63]
    - [smpl, lsm, aug2, accuracy, 97.6, 0.29]
table4:
  title: Table 4
  shape: {down: [model], across: [train_set, test_set]}
  classes: 5
  seeds: 10
  columns: [model, objective, train_set, test_set, metric]
  rows:
    - [smpl, lsm, original, original, accuracy, 98.1, 0.72]
    - [smpl, lsm, original, transfer, accuracy, 38.6, 1.17]
    - [smpl, lsm, transfer, transfer, accuracy, 91.5, 0.93]
    - [smpl, lsm, transfer_x2, transfer, accuracy, 96.0, 1.03]
    - [resnet18, lsm, original, original, accuracy, 99.8, 0.06]
    - [resnet18, lsm, original, transfer, accuracy, 55.2, 1.42]
    - [resnet18, lsm, transfer, transfer, accuracy, 97.5, 0.65]
    - [resnet18, lsm, transfer_x2, transfer, accuracy, 98.4, 0.35]
    - [aconvnet, lsm, original, original, accuracy, 99.0, 0.21]
    - [aconvnet, lsm, original, transfer, accuracy, 54.2, 5.87]
    - [aconvnet, lsm, transfer, transfer, accuracy, 94.1, 0.60]
    - [aconvnet, lsm, transfer_x2, transfer, accuracy, 98.0, 0.39]
    - [heiligers, lsm, original, original, accuracy, 98.4, 0.39]
    - [heiligers, lsm, original, transfer, accuracy, 54.7, 3.39]
    - [heiligers, lsm, transfer, transfer, accuracy, 87.1, 1.58]
    - [heiligers, lsm, transfer_x2, transfer, accuracy, 92.5, 1.41]
table6:
  title: Table 6
  shape: {down: [K, model], across: [chips, test_set], free: [test_set], split: {train_set: "(?P<chips>.+)_k(?P<K>.+)"}}
  classes: 10
  seeds: 10
  columns: [model, objective, train_set, test_set, metric]
  rows:
    - [smpl, lsm, original_k0, measured, accuracy, 86.7, 3.41]
    - [smpl, lsm, contrast_k0, measured, accuracy, 91.8, 2.00]
    - [resnet18, lsm, original_k0, measured, accuracy, 91.9, 2.17]
    - [resnet18, lsm, contrast_k0, measured, accuracy, 94.5, 1.32]
    - [aconvnet, lsm, original_k0, measured, accuracy, 86.5, 1.77]
    - [aconvnet, lsm, contrast_k0, measured, accuracy, 89.6, 1.62]
    - [heiligers, lsm, original_k0, measured, accuracy, 80.4, 1.96]
    - [heiligers, lsm, contrast_k0, measured, accuracy, 84.5, 2.17]
    - [smpl, lsm, original_k0.05, measured, accuracy, 89.1, 2.56]
    - [smpl, lsm, contrast_k0.05, measured, accuracy, 96.2, 1.44]
    - [resnet18, lsm, original_k0.05, measured, accuracy, 96.9, 1.02]
    - [resnet18, lsm, contrast_k0.05, measured, accuracy, 98.1, 1.00]
    - [aconvnet, lsm, original_k0.05, measured, accuracy, 90.5, 2.13]
    - [aconvnet, lsm, contrast_k0.05, measured, accuracy, 95.7, 1.05]
    - [heiligers, lsm, original_k0.05, measured, accuracy, 86.9, 1.67]
    - [heiligers, lsm, contrast_k0.05, measured, accuracy, 90.2, 3.24]
    - [smpl, lsm, original_k0.1, measured, accuracy, 92.0, 1.52]
    - [smpl, lsm, contrast_k0.1, measured, accuracy, 97.9, 0.08]  # as printed; its range is 96.5 to 99.3
    - [resnet18, lsm, original_k0.1, measured, accuracy, 97.8, 0.81]
    - [resnet18, lsm, contrast_k0.1, measured, accuracy, 98.9, 0.54]
    - [aconvnet, lsm, original_k0.1, measured, accuracy, 92.5, 1.67]
    - [aconvnet, lsm, contrast_k0.1, measured, accuracy, 98.0, 0.74]
    - [heiligers, lsm, original_k0.1, measured, accuracy, 88.4, 2.18]
    - [heiligers, lsm, contrast_k0.1, measured, accuracy, 93.8, 1.97]
table7:
  title: Table 7
  shape: {down: [train_set, test_set], across: [holdout]}
  classes: 10
  seeds: 10
  columns: [objective, detector, ood_set, train_set, test_set, holdout, metric]
  rows:
    - [advoe, mahalanobis, holdout, original, original, m1, auroc, 99.6, 0.19]
    - [advoe, mahalanobis, holdout, original, original, m35+m548, auroc, 100.0, 0.00]
    - [advoe, mahalanobis, holdout, original, original, m1+m35+m548, auroc, 99.8, 0.04]
    - [advoe, mahalanobis, holdout, original, transfer, m1, auroc, 83.0, 5.88]
    - [advoe, mahalanobis, holdout, original, transfer, m35+m548, auroc, 95.1, 1.95]
    - [advoe, mahalanobis, holdout, original, transfer, m1+m35+m548, auroc, 91.4, 1.26]
    - [advoe, mahalanobis, holdout, transfer, transfer, m1, auroc, 95.2, 1.12]
    - [advoe, mahalanobis, holdout, transfer, transfer, m35+m548, auroc, 96.3, 0.80]
    - [advoe, mahalanobis, holdout, transfer, transfer, m1+m35+m548, auroc, 93.2, 1.06]
    - [advoe, mahalanobis, holdout, transfer_x2, transfer, m1, auroc, 97.7, 0.90]
    - [advoe, mahalanobis, holdout, transfer_x2, transfer, m35+m548, auroc, 98.4, 0.64]
    - [advoe, mahalanobis, holdout, transfer_x2, transfer, m1+m35+m548, auroc, 98.4, 0.56]
    - [advoe, mahalanobis, holdout, original, original, m1, tnr95, 98.7, 0.92]
    - [advoe, mahalanobis, holdout, original, original, m35+m548, tnr95, 100.0, 0.00]
    - [advoe, mahalanobis, holdout, original, original, m1+m35+m548, tnr95, 99.6, 0.47]
    - [advoe, mahalanobis, holdout, original, transfer, m1, tnr95, 20.6, 11.4]
    - [advoe, mahalanobis, holdout, original, transfer, m35+m548, tnr95, 67.0, 15.5]
    - [advoe, mahalanobis, holdout, original, transfer, m1+m35+m548, tnr95, 53.9, 6.52]
    - [advoe, mahalanobis, holdout, transfer, transfer, m1, tnr95, 64.4, 6.64]
    - [advoe, mahalanobis, holdout, transfer, transfer, m35+m548, tnr95, 70.3, 10.9]
    - [advoe, mahalanobis, holdout, transfer, transfer, m1+m35+m548, tnr95, 69.6, 5.18]
    - [advoe, mahalanobis, holdout, transfer_x2, transfer, m1, tnr95, 86.6, 5.24]
    - [advoe, mahalanobis, holdout, transfer_x2, transfer, m35+m548, tnr95, 89.2, 6.09]
    - [advoe, mahalanobis, holdout, transfer_x2, transfer, m1+m35+m548, tnr95, 88.5, 6.09]

# The best figures that we know of on MSTAR's standard protocols. Their networks, inputs and seeds differ from ours.
soc:
  title: MS-CVNets, on complex chips
  <<: &standard {heading: published, columns: [train_set, test_set, metric]}
  rows: [[measured, measured, accuracy, 99.79, null]]
eoc1:
  title: SSF-Net's abstract; AConvNet's paper has 96.1
  <<: *standard
  rows: [[measured, measured, accuracy, 99.5, null]]
eoc2:
  title: the best known figure for EOC-2
  <<: *standard
  rows: [[measured, measured, accuracy, 99.41, null]]
eoc3:
  title: the best known figure for EOC-3
  <<: *standard
  rows: [[measured, measured, accuracy, 98.6, null]]
# Figures from 1 and 5 chips (85.2, 98.7) come from pretrained networks, and SARATR-X was pretrained on MSTAR itself.
# They are not comparable with training from scratch.
few_shot:
  title: the best known figure without pretraining
  <<: *standard
  rows: [[shots_20, measured, accuracy, 85.5, null]]
