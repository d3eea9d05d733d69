PYTHON ?= python3
INSTALL = -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
EVERYTHING = --editable '.[langgraph,autogen,pydantic-ai,agent-framework,server,cluster,learn,plots]' --group dev
# For each worker: torch's threads spin, and starve each other when they share cores.
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
# Three keep two cores busy while one waits for a server or the disk. By default files with few
# tests come last, and those are the slow ones.
WORKERS = --numprocesses 3 --dist loadfile --no-loadscope-reorder
# The tests start many processes, each of which would compile riskwake again.
unexport PYTHONDONTWRITEBYTECODE
RECORDING = .riskwake/arithmetic.jsonl

.PHONY: demo test test-installs test-lowest lint demo-profile pin

demo: .venv-demo/installed
	PYTHONPATH=examples .venv-demo/bin/python -m arithmetic $(ARGS)

test: .venv/installed
	$(ONE_THREAD) .venv/bin/pytest $(WORKERS) $(ARGS)

test-installs: .venv/installed
	$(ONE_THREAD) .venv/bin/pytest --numprocesses 2 -m installs tests/release/test_installs.py $(ARGS)

test-lowest: .venv-lowest/installed
	$(ONE_THREAD) .venv-lowest/bin/pytest $(WORKERS) $(ARGS)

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
	.venv/bin/python $(INSTALL) $(EVERYTHING)
	touch $@

# Each lower bound in pyproject.toml, exactly. pip takes too long to find test tools that fit them.
# Recovery needs LangGraph 1.3.1, and `test-installs` has the older ones; the tests' clients need a newer openai.
.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	grep -oE '"[a-z-]+(\[binary\])?>=[0-9.]+' $< | sed -E 's/"|\[binary\]//g; s/>=/==/' \
		| sed -E '/^(openai|langchain-.*)==/d; s/^langgraph==.*/langgraph==1.3.1/' > $(@D)/lowest.txt
	.venv-lowest/bin/python -m pip install --quiet --disable-pip-version-check uv
	.venv-lowest/bin/uv pip install --quiet --python $(@D) --constraint $(@D)/lowest.txt $(EVERYTHING)
	touch $@

.venv-demo/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python $(INSTALL) pip
	.venv-demo/bin/python $(INSTALL) --editable '.[langgraph,learn,server]' --group demo
	touch $@
