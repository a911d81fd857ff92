PYTHON ?= python3
BIN := .venv/bin
QUICK := tests/analysis tests/collectors/health tests/collectors/host tests/collectors/workloads tests/daemon tests/metrics tests/recording \
	tests/collectors/gpu/test_energy.py tests/collectors/gpu/test_health.py tests/collectors/gpu/test_recordings.py \
	tests/promises/test_stored_data.py tests/test_docs.py tests/test_once.py

.PHONY: run demo test test-quick test-slow test-nodes lint docs generate bench tools panels frameworks bytecode

run: .venv/.run bytecode  ## serve this machine's metrics; pass flags as ARGS="--interval 1s"
	$(BIN)/rigvitals serve $(ARGS)

demo: .venv/.run bytecode  ## the same, with simulated GPUs
	$(BIN)/rigvitals serve --demo $(ARGS)

test: .venv/.dev bytecode
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

test-quick: .venv/.dev bytecode  ## the tests that start few or no other programs, in a minute or two
	$(BIN)/pytest -n 2 $(QUICK) $(ARGS)

test-slow: .venv/.dev .venv/.fuzz bytecode
	$(BIN)/pytest -m slow $(ARGS)

test-nodes: .venv/.dev bytecode  ## the chart under a real kubelet, and the unit beside a real Slurm; needs root
	scripts/fetch-tools nodes
	$(BIN)/pytest -m nodes tests/nodes $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict exporter
	$(BIN)/lint-imports

docs: .venv/.run  ## rewrite the generated parts of docs/
	$(BIN)/python -m scripts.reference

generate: .venv/.dev  ## rewrite the dashboards, the rule file and the plain manifests (needs helm)
	$(BIN)/python -m deploy.generate

bench: .venv/.dev .venv/.bench frameworks tools bytecode  ## about 50 minutes, on a quiet machine
	$(BIN)/python -m benchmarks.cost $(ARGS)
	$(BIN)/python -m benchmarks.driver_calls
	$(BIN)/python -m benchmarks.health
	$(BIN)/python -m benchmarks.live_page
	$(BIN)/python -m benchmarks.recording
	$(BIN)/python -m benchmarks.usage
	$(BIN)/python -m benchmarks.where

tools:  ## unpack the real programs that the tests use into .tools/ (Debian and Ubuntu)
	scripts/fetch-tools

panels: tests/panels/node_modules/.installed  ## fetch Grafana's libraries, for the tests of the dashboards (needs npm)

tests/panels/node_modules/.installed: tests/panels/install tests/panels/package-lock.json
	tests/panels/install

frameworks: .venv/.frameworks  ## install torch, Lightning, transformers, XGBoost and Dask, whose tests are else skipped

# As a wheel's install does. Where PYTHONDONTWRITEBYTECODE is set, every start would else compile the package.
bytecode: | $(BIN)/python
	@$(BIN)/python -m compileall -q exporter

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.bench .venv/.fuzz: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@ .venv/.run

# On Linux, PyPI's torch is a CUDA build of several GB. For the CPU build, pass
# TORCH_FROM="--index-url https://download.pytorch.org/whl/cpu", unless pip is set up to find one.
.venv/.frameworks: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(TORCH_FROM) torch==2.13.0
	$(BIN)/python -m pip install --quiet --editable '.[frameworks]'
	touch $@ .venv/.run
