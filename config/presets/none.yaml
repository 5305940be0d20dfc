# No data sets and no experiments: the base for your own study. See ../example.yaml.
{}
