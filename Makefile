PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test slow bench docs picture clean

demo: .venv/demo-installed
	$(BIN)/armnn demo

test: $(BIN)/tox
	$(BIN)/tox

slow bench docs picture: $(BIN)/tox
	$(BIN)/tox -e $@

clean:
	rm -rf .venv .tox build dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/tox: | $(BIN)/python
	$(BIN)/python -m pip install --quiet "tox>=4.22"

.venv/demo-installed: pyproject.toml sample_backends/sample/pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable . --editable sample_backends/sample
	touch $@
