PYTHON ?= python3
BIN := .venv/bin
OLDEST := build/oldest
# With `BYTECODE=`, Python compiles only the modules that are imported, which is a small part.
BYTECODE ?= --compile-bytecode
PACKAGES := -c "import sysconfig; print(sysconfig.get_path('purelib'))"
INSTALL_OLDEST := $(BIN)/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct \
	--excludes - --requirements pyproject.toml
TEST_OLDEST := PYTHONPATH="$(CURDIR)/src" $(OLDEST)/bin/python -m pytest --quiet \
	--disable-plugin-autoload -W ignore::DeprecationWarning
# Between them, these call every library.
OLDEST_TESTS := $(addprefix tests/,cli/test_data_commands.py export/test_command.py \
	export/native/test_writing.py \
	modelfile/test_storage.py released/test_options.py serve/test_routes.py serve/test_server.py \
	slots/data/test_workbook.py values/test_reader.py text/test_files.py text/test_tokens.py \
	text/test_vectors_models.py transcribe/test_audio.py transcribe/test_images.py \
	translate/test_corpus.py translate/test_subwords.py)

.PHONY: demo test lint test-oldest test-gpu

demo: .venv/.train
	$(BIN)/python examples/demo.py

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The lower bounds of pyproject.toml. PyTorch and pytest are borrowed from .venv.
# transformers comes last, since it needs newer versions of some of the others. It imports any
# borrowed SciPy, which warns of the old NumPy.
test-oldest: .venv/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	printf 'torch\ntransformers\n' | $(INSTALL_OLDEST) --extra all --extra native
	$(BIN)/python $(PACKAGES) > "$$($(OLDEST)/bin/python $(PACKAGES))/borrowed.pth"
	$(TEST_OLDEST) $(OLDEST_TESTS)
	echo torch | $(INSTALL_OLDEST) --extra teacher
	$(TEST_OLDEST) -W "ignore:A NumPy version" tests/slots/test_teaching.py -k "ordinary or stopped"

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
.venv/.dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 "uv>=0.14,<1"
	$(BIN)/uv pip install --quiet --python .venv $(BYTECODE) --editable ".[dev,gpu]"
	touch .venv/.train $@
