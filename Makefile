PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-gpu

demo: .venv/.train
	$(BIN)/python examples/demo.py

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Needs a CUDA GPU, and a build of PyTorch for it in .venv.
test-gpu: .venv/.dev
	$(BIN)/pytest -m gpu
	$(BIN)/python benchmarks/layers.py --device cuda

.venv/.train: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[train]"
	touch $@

# Triton's interpreter tests the GPU kernels without a GPU.
.venv/.dev: .venv/.train
	$(BIN)/pip install --quiet --editable ".[dev,gpu]"
	touch $@
