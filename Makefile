PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
LAB := tests/lab/lab
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: setup demo lint unit test benchmark specs sanity

.venv/for-the-lab: .python-version requirements.txt tests/lab/requirements.txt
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet -r tests/lab/requirements.txt
	touch $@

.venv/installed: .venv/for-the-lab tests/requirements.txt
	$(BIN)/pip install --quiet -r tests/requirements.txt
	touch $@

setup: .venv/for-the-lab
	$(LAB) setup

demo: setup
	$(LAB) up --owner $$$$ && { $(LAB) run -- ansible-playbook site.yml; status=$$?; $(LAB) down; exit $$status; }

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/ansible-lint --offline

unit: .venv/installed
	$(BIN)/pytest tests/unit -m "not large"

test:
	$(MAKE) --jobs=2 setup .venv/installed
	tests/tools/all_tests

benchmark: setup .venv/installed
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(ONLY)

specs: .venv/installed
	PYTHONPATH=. $(BIN)/python tests/tools/role_specs.py
	PYTHONPATH=. $(BIN)/python tests/tools/causes.py

sanity: .venv/installed
	tests/tools/sanity
