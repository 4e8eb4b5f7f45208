# Every target sets up .venv first; they need only Python 3.11+ and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint types pytest lit bench bench-webgpu scaling fuzz staging docs clean

demo: $(VENV)/.core
	$(BIN)/vyre-opt examples/matmul.mlir -p 'vyre-pipeline{arch=sm_80}' -t ptx -o $(VENV)/matmul.ptx
	@grep -m 3 'mma.sync' $(VENV)/matmul.ptx
	$(BIN)/vyre-run examples/matmul.mlir --remarks --check

test: lint types pytest lit

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: $(VENV)/.test
	$(BIN)/basedpyright --pythonpath $(BIN)/python

pytest: $(VENV)/.test
	$(BIN)/pytest -q -n 2

lit: $(VENV)/.test
	$(BIN)/lit -sv test/

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

bench-webgpu: $(VENV)/.test
	$(BIN)/python -m benchmarks.webgpu

scaling: $(VENV)/.core
	$(BIN)/python benchmarks/scaling.py

fuzz: $(VENV)/.test
	$(BIN)/python test/support/fuzz.py --count 10000

staging: $(VENV)/.test
	$(BIN)/python test/support/staging.py

docs: $(VENV)/.core
	$(BIN)/python docs/make_reference.py > $(VENV)/reference.md
	mv $(VENV)/reference.md docs/
	$(BIN)/vyre-info layout f16-m16n8k16 --svg docs/layout.svg

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

HAS_GPU := $(shell command -v nvidia-smi)
EXTRAS.core := $(if $(HAS_GPU),[cuda])
EXTRAS.test := [test]
EXTRAS.bench := $(if $(HAS_GPU),[gpu-bench],[bench])

$(VENV)/.core $(VENV)/.test $(VENV)/.bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(EXTRAS$(@F))'
	@touch $@
