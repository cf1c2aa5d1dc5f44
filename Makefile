PYTHON ?= python3
BIN := .venv/bin
PANGO_DEBIAN := libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0
HAS_PANGO := $(BIN)/python -c "import weasyprint" >/dev/null 2>&1

.PHONY: demo test test-all lint install pango benchmark compare-with-r kills lock

demo: install  ## Run the penguins example, and print the path of its PDF
	$(BIN)/regpipe run configs/penguins.toml

test: install  ## Run the quick tests
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not slow"

test-all: install  ## Run the slow system tests too
	$(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/installed  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

compare-with-r: .venv/installed  ## Fit 400 random models here and in R
	$(BIN)/python tests/r/compare.py

kills: install  ## Kill 204 runs at random points of their delivery
	REGPIPE_KILLS=34 $(BIN)/pytest -m slow tests/deliver/test_random_kills.py

benchmark: install  ## Time regpipe beside its peers; ONLY="fitting reading" picks parts
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --group benchmark
	$(BIN)/python benchmarks/run.py $(ONLY)

install: pango  ## Make .venv with pinned versions, and see to Pango

.venv/installed: requirements.lock pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11))" \
		|| { echo "regpipe needs Python 3.11 or later. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	$(BIN)/python -m compileall -q pipeline
	@touch $@

# WeasyPrint draws text with Pango, which pip cannot install. `sudo -n` never asks for a password.
pango: .venv/installed
	@$(HAS_PANGO) && exit 0; \
	if command -v apt-get >/dev/null; then install="apt-get update && apt-get install -y $(PANGO_DEBIAN)"; \
	elif command -v dnf >/dev/null; then install="dnf install -y pango"; \
	elif command -v apk >/dev/null; then install="apk add pango"; \
	elif command -v pacman >/dev/null; then install="pacman -S --noconfirm pango"; \
	else install="brew install pango"; user=yes; fi; \
	echo "Installing Pango: $$install"; \
	if [ -n "$$user" ] || [ "$$(id -u)" = 0 ]; then sh -c "$$install"; \
	else sudo -n sh -c "$$install"; install="sudo sh -c '$$install'"; fi >/dev/null 2>&1; \
	$(HAS_PANGO) || { echo "PDFs need Pango. Install it, then try again: $$install"; exit 1; }

lock:  ## Pin the newest versions that pyproject.toml allows (needs uv)
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --all-extras \
		--group dev --upgrade pyproject.toml --output-file requirements.lock
