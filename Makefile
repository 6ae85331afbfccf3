PYTHON ?= python3
VENV ?= .venv
# A command to run Ray under, such as a sandbox with no network.
RUN ?= $(abspath $(wildcard ../shared/bin/loopback))

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test online quick long lint benchmark pages setup

demo: $(VENV)/.demo
	$(RUN) $(BIN)/python -m scaffold.demo

# Two tests run at once, and threads that wait for a busy core only burn it.
test online quick long: export OMP_NUM_THREADS = 1
test online quick long: export TF_NUM_INTRAOP_THREADS = 1
test online quick long: export TF_NUM_INTEROP_THREADS = 1

# Everything that CI runs. Each line keeps two cores busy.
test: setup
	$(MAKE) --jobs 2 lint online
	$(RUN) $(BIN)/python -m pytest -n 2 --dist worksteal --durations 10
	$(RUN) $(BIN)/python -m scaffold matrix --pairs --tests once

# They install packages, so they use RUN only for what starts Ray.
online: setup
	RUN="$(RUN)" $(BIN)/python -m pytest -m "online and not long"

# For daily work: no Ray, a few minutes.
quick: lint
	$(RUN) $(BIN)/python -m pytest -n 2 -m "not slow and not long and not online"

# Learning thresholds, broken invariants, kills, fresh installs, and the whole matrix.
long: setup $(VENV)/.long
	RUN="$(RUN)" $(BIN)/python -m pytest -m "long and online"
	$(RUN) $(BIN)/python -m pytest -n 2 --dist worksteal -m "long and not online" -rP
	$(RUN) $(BIN)/python -m scaffold matrix

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

benchmark: setup
	$(RUN) $(BIN)/python -m benchmarks $(SUITES)

# The pages that quote the code: the gallery, the cookbook and the reference of settings.
pages: setup
	$(BIN)/python -m scaffold gallery --redraw
	$(BIN)/python -m scaffold.reference

setup: $(VENV)/.test

$(VENV)/.%: requirements-%.txt requirements-demo.txt constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r $<
	touch $@
