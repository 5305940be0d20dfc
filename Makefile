# h5py has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)
CORES ?= all
# PyPI's torch for Linux brings gigabytes of CUDA libraries. On a cluster's login node, say TORCH=cuda.
TORCH ?= $(if $(shell command -v nvidia-smi),cuda,cpu)
BIN := .venv/bin
HEADLINE := pose pose_tuned clutter clutter_tuned contrast contrast_tuned

.PHONY: run real test lint

run: .venv/installed
	@$(BIN)/saraug run --cores $(CORES) $(if $(VERBOSE),--verbose)

real: .venv/installed
	@$(BIN)/saraug run $(HEADLINE) --cores $(CORES) $(if $(VERBOSE),--verbose) \
	  --configfile config/headline.yaml $(if $(DATA),--config data_dir="$(DATA)")

test: .venv/tools
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint

.venv/installed: pyproject.toml .python-version envs/requirements.txt
	$(PYTHON) -m venv .venv
ifeq ($(TORCH),cpu)
	$(BIN)/pip install --no-deps --retries 0 --index-url https://download.pytorch.org/whl/cpu \
	  $$(grep '^torch==' envs/requirements.txt) || echo "No CPU build of torch was found, so the usual one follows."
endif
	$(BIN)/pip install -r envs/requirements.txt -e .
	touch $@

# pytorch-ood asks for torchvision, which the detectors that we compare with do not use.
.venv/tools: .venv/installed envs/requirements-dev.txt
	$(BIN)/pip install -r envs/requirements.txt -r envs/requirements-dev.txt
	$(BIN)/pip install --no-deps pytorch-ood==0.4.0
	touch $@

envs/saraug.yaml: envs/requirements.txt .python-version
	{ printf '# Made from requirements.txt by `make $@`.\nchannels: [conda-forge]\n'; \
	  printf 'dependencies:\n  - python=%s\n  - pip\n  - pip:\n' $$(cat .python-version); \
	  grep -v '^snakemake' $< | sed 's/^/      - /'; } > $@
