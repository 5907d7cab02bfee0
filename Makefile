PYTHON ?= python3
VENV ?= .venv
FUZZ_SECONDS ?= 300
BIN := $(VENV)/bin
BENCHMARKS := working_pass churn scaling links large_requests http_server yaml_dump mounts cluster_views \
	recording disk_paths rightsize cost web
LAB := tests/lab/lab
INSTALLER ?= $(BIN)/pip install --disable-pip-version-check
INSTALL := $(INSTALLER) --quiet --constraint constraints.txt
# Tests start Python hundreds of times, and the benchmarks measure the agent as it is installed: compiled.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint schemas constraints e2e e2e-vm e2e-slow bench fuzz

run: $(VENV)/.has-agent
	$(BIN)/nodeagent serve $(FLAGS)

test: $(VENV)/.has-test
	$(BIN)/pytest $(FLAGS)

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: $(VENV)/.has-test
	$(BIN)/python -m tests.generated

# Pins the newest versions that pyproject.toml allows.
constraints:
	venv=$$(mktemp -d) && trap 'rm -rf $$venv' EXIT && $(PYTHON) -m venv $$venv && \
	$$venv/bin/pip install --quiet --editable '.[test,lint,bench]' && \
	$$venv/bin/pip list --format freeze --exclude-editable --exclude pip --exclude setuptools >constraints.txt

e2e: $(VENV)/.has-test
	trap '$(LAB) down' EXIT; $(LAB) up && $(LAB) zoo && \
	tests/e2e/run $(BIN)/python $(FLAGS)

e2e-vm: $(VENV)/.has-test
	trap '$(LAB) down' EXIT; $(LAB) vm-up && $(LAB) zoo && $(LAB) zoo node-v2 && \
	$(BIN)/pytest tests/e2e -m vm $(FLAGS)

e2e-slow: $(VENV)/.has-test
	trap '$(LAB) down' EXIT; $(LAB) up && $(LAB) zoo && \
	$(BIN)/pytest tests -m 'slow and not vm' $(FLAGS)

bench: $(VENV)/.has-bench
	failed=; for name in $(BENCHMARKS); do $(BIN)/python -m tests.bench.$$name || failed="$$failed $$name"; done; \
	trap '$(LAB) down' EXIT; $(LAB) up && $(LAB) zoo && $(LAB) crowd && \
	$(BIN)/python -m tests.bench.against_kubelet || failed="$$failed against_kubelet"; \
	$(BIN)/python -m tests.bench.recording_on_crowd || failed="$$failed recording_on_crowd"; \
	[ -z "$$failed" ] || { echo "failed:$$failed"; exit 1; }

fuzz: $(VENV)/.has-fuzz
	set -e; for target in $$($(BIN)/python -c 'from tests.fuzz.targets import TARGETS; print(*TARGETS)'); do \
	echo $$target; $(BIN)/python -m tests.fuzz.run $$target $(FUZZ_SECONDS); done

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-agent: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	touch $@
