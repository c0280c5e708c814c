PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
OLDEST = $(abspath $(VENV))-oldest
PYTHONS = 3.10 3.11 3.12 3.13
PYTEST = -m pytest --numprocesses 2 --dist loadfile $(ARGS)

.PHONY: demo test lint test-oldest resolve
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-demo
	$(BIN)/python examples/quickstart.py

test: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Each promised Python has a solution, alone and beside the whole of AutoGluon.
resolve: $(VENV)/has-test
	for version in $(PYTHONS); do for beside in "" "autogluon>=1.6.3"; do \
		echo "Python $$version $$beside"; \
		echo "$$beside" | $(BIN)/uv pip compile --quiet --python-version $$version pyproject.toml - \
			| grep "^transformers==" || exit 1; \
	done; done

# As most users have it: a wheel beside the whole of AutoGluon, which holds transformers back, on
# the oldest Python. The README's line and the tests run outside the checkout.
test-oldest: $(OLDEST)/has-autogluon
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	$(OLDEST)/bin/pip wheel --quiet --no-deps --wheel-dir "$$work" . && rm -rf build && \
	$(OLDEST)/bin/pip install --quiet --no-deps --force-reinstall "$$work"/*.whl && \
	$(OLDEST)/bin/pip install --quiet "$$(echo "$$work"/*.whl)[test]" && \
	$(OLDEST)/bin/pip check && cp -r tests examples "$$work" && cd "$$work" && \
	$(OLDEST)/bin/python -m tests.one_line && \
	OMP_NUM_THREADS=1 $(OLDEST)/bin/python $(PYTEST)

$(VENV)/has-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "torch>=2.10,<2.14" --editable ".[$*]"
	touch $@

$(OLDEST)/has-autogluon:
	PYENV_VERSION=$(firstword $(PYTHONS)) python$(firstword $(PYTHONS)) -m venv --upgrade-deps $(OLDEST)
	$(OLDEST)/bin/pip install --quiet "autogluon==1.6.3"
	touch $@
