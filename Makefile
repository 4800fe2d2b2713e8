PYTHON ?= python3
BIN := .venv/bin
ENVS := workflow/envs
LIGHT_PIP := .venv-light/bin/python -m pip --quiet --disable-pip-version-check
UV_INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --no-deps --no-build-isolation
UV_LOCK := $(BIN)/uv pip compile --quiet --generate-hashes --no-header --no-annotate --python-version 3.11
CHECK_PYTHON := $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "krepro needs Python 3.11 or later: make PYTHON=python3.11")'

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := 1

.PHONY: all setup light test quick test-long test-newest coverage lint docs locks

all: setup
	$(BIN)/snakemake

setup: .venv/installed
	$(BIN)/krepro toolchain install

# The commands of docs/reference/light-install.md, which says why each flag is there.
light:
	@$(CHECK_PYTHON)
	$(PYTHON) -m venv .venv-light
	$(LIGHT_PIP) install --require-hashes --only-binary :all: -r $(ENVS)/light.lock
	$(LIGHT_PIP) download --require-hashes --only-binary :all: -r $(ENVS)/bootstrap.lock -d build/backend
	$(LIGHT_PIP) install --no-index --find-links build/backend --no-deps .
	rm -r build/backend

test: setup .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -m "not long"

test-long: setup .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -m long

quick: .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -m "not slow and not long"

# The newest Snakemake and DVC, past the caps of pyproject.toml, in a folder that shadows the locked ones.
test-newest: setup .venv/installed-dev
	rm -rf build/newest
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --target build/newest snakemake dvc
	PYTHONPATH=$(CURDIR)/build/newest $(BIN)/pytest -n auto --dist worksteal -m "not long" \
	    tests/cli/snakemake/test_pipeline.py tests/cli/snakemake/test_quiet.py \
	    tests/cli/test_dvc_host.py tests/storage/test_dvc.py tests/remote/test_publish.py \
	    tests/regen/test_swap.py

coverage: setup .venv/installed-dev
	rm -rf build/coverage
	$(BIN)/coverage run -m pytest -n auto --dist worksteal -m "not long"
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report --skip-covered

# It fails on a broken link. To read the site: python3 -m http.server -b 127.0.0.1 -d build/site
docs: .venv/installed-dev
	$(BIN)/python -m manual.reference
	rm -rf build/docs && mkdir -p build/docs
	cp -r *.md docs build/docs
	$(BIN)/zensical build --clean --strict

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

locks: .venv/installed
	$(UV_LOCK) --universal --group bootstrap -o $(ENVS)/bootstrap.lock
	$(UV_LOCK) --universal pyproject.toml -o $(ENVS)/pipeline.lock
	$(UV_LOCK) --universal --all-extras --group dev pyproject.toml -c $(ENVS)/pipeline.lock -o $(ENVS)/dev.lock
	$(UV_LOCK) --universal --extra s3 pyproject.toml -c $(ENVS)/dev.lock -o $(ENVS)/s3.lock \
	    $$(sed -n 's/==.*//; s/^[a-z]/--no-emit-package &/p' $(ENVS)/pipeline.lock)
	$(UV_LOCK) --universal --group light -c $(ENVS)/pipeline.lock -o $(ENVS)/light.lock
	$(BIN)/krepro toolchain lock $(ENVS)/toolchain.in examples/external/softmax/triton.in

# bootstrap.lock holds the installer and the build back ends, so that no step fetches an
# unhashed file.
.venv/installed: $(ENVS)/bootstrap.lock $(ENVS)/pipeline.lock pyproject.toml workflow/krepro/__init__.py
	@$(CHECK_PYTHON)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --require-hashes -r $(ENVS)/bootstrap.lock
	$(UV_INSTALL) --require-hashes -r $(ENVS)/pipeline.lock
	$(UV_INSTALL) --editable .
	$(BIN)/python -m compileall -q workflow/krepro
	touch $@

.venv/installed-dev: .venv/installed $(ENVS)/dev.lock
	$(UV_INSTALL) --require-hashes -r $(ENVS)/dev.lock
	touch $@
