PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint test-oldest
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-demo
	$(BIN)/python examples/quickstart.py

test: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The lowest supported transformers and the hub client it comes with, laid over the environment.
# The newer hub client registers a pytest plugin that the older one lacks.
test-oldest: $(VENV)/has-test
	$(BIN)/pip install --quiet --upgrade --target $(VENV)/oldest "transformers==5.24.1" "huggingface_hub<2" \
		"numpy==$$($(BIN)/python -c 'import numpy; print(numpy.__version__)')"
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=$(abspath $(VENV))/oldest $(BIN)/python -m pytest $(ARGS)

$(VENV)/has-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "torch>=2.10,<2.14" --editable ".[$*]"
	touch $@
