PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
OLDEST = $(abspath $(VENV))-oldest
NIGHTLY = $(abspath $(VENV))-nightly
PYTHONS = 3.10 3.11 3.12 3.13 3.14
# AutoGluon names no Python past 3.13 yet, and pip would refuse it there. uv does not.
INSTALL = $(BIN)/uv pip install --quiet
PYTEST = -m pytest --numprocesses 2 --dist loadfile $(ARGS)
# These lean the most on the versions of Python and of transformers, or need all of AutoGluon.
SMOKE = tests/test_engine.py tests/test_sentence_models.py tests/test_multimodal.py tests/test_saved.py
# These lean on AutoGluon's private names.
SEAM = $(patsubst %,tests/test_%.py,seam only_adds life_cycle generator presets forests foundation_models serving)

# Python compiles the few modules that are imported, in less time than all of them would take.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-oldest test-nightly lint resolve
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-demo
	$(BIN)/python examples/quickstart.py

test: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

test-all:
	$(MAKE) test ARGS="--all $(ARGS)"
	$(MAKE) test-oldest ARGS="--all $(ARGS)" SMOKE=tests
	$(MAKE) test-nightly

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
test-oldest: $(OLDEST)/has-test
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	$(BIN)/uv build --quiet --wheel --out-dir "$$work" && rm -rf build && \
	$(INSTALL) --python $(OLDEST) --reinstall-package autogluon_case "$$work"/*.whl && \
	$(BIN)/uv pip check --python $(OLDEST) && cp -r tests examples "$$work" && cd "$$work" && \
	$(OLDEST)/bin/python -m tests.one_line && \
	OMP_NUM_THREADS=1 $(OLDEST)/bin/python $(PYTEST) $(SMOKE)

# The newest nightly of AutoGluon that our pin admits, with releases of everything else.
test-nightly: $(VENV)/has-test
	$(PYTHON) -m venv --without-pip $(NIGHTLY)
	$(INSTALL) --python $(NIGHTLY) --prerelease allow --upgrade --no-deps \
		$(patsubst %,"autogluon.%<1.7",common core features tabular)
	$(INSTALL) --python $(NIGHTLY) --editable ".[test]"
	$(BIN)/uv pip list --python $(NIGHTLY) | grep autogluon
	OMP_NUM_THREADS=1 $(NIGHTLY)/bin/python $(PYTEST) $(SEAM)

$(VENV)/has-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv
	$(INSTALL) --python $(VENV) --editable ".[$*]"
	touch $@

$(OLDEST)/has-test: $(VENV)/has-test
	PYENV_VERSION=$(firstword $(PYTHONS)) python$(firstword $(PYTHONS)) -m venv --without-pip $(OLDEST)
	$(INSTALL) --python $(OLDEST) "autogluon==1.6.3" --requirements pyproject.toml --extra test
	touch $@
