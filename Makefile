PYTHON ?= python3
INSTALL = -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
RECORDING = .riskwake/arithmetic.jsonl

.PHONY: demo test lint demo-profile pin

demo: .venv-demo/installed
	PYTHONPATH=examples .venv-demo/bin/python -m arithmetic $(ARGS)

# One thread a worker: torch's threads spin, and starve each other when they share cores.
test: .venv/installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/installed
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	.venv/bin/lint-imports

demo-profile: .venv-demo/installed
	mkdir -p $(dir $(RECORDING))
	PYTHONPATH=examples .venv-demo/bin/python -m arithmetic.record $(RECORDING) $(ARGS)
	.venv-demo/bin/riskwake fit $(RECORDING) --trees 20 --out examples/arithmetic/profile

pin:
	.venv/bin/pip freeze --all --exclude-editable | sed 's/+cpu$$//' > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python $(INSTALL) pip
	.venv/bin/python $(INSTALL) --editable '.[langgraph,autogen,server,cluster,learn,plots]' --group dev
	touch $@

.venv-demo/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python $(INSTALL) pip
	.venv-demo/bin/python $(INSTALL) --editable '.[langgraph,learn]' --group demo
	touch $@
