SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DELETE_ON_ERROR:

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
CAPVAR := "$(BIN)/capvar"
READY := .venv/.installed
# Without bytecode, each of the tests' many commands compiles its source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow lint generated constraints

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
# The tagger is a download from GitHub. This serves a machine that reaches only conda-forge.
	if command -v micromamba >/dev/null; then \
	  micromamba create -q -y --no-deps -p .venv/tagger --override-channels -c conda-forge \
	    spacy-model-en_core_web_sm=3.8.0; \
	  cp -r "$$(find .venv/tagger -type d -name en_core_web_sm -print -quit)" .venv/lib/python3*/site-packages/; \
	fi
	touch $@

demo: $(READY)
	mkdir -p build
	$(CAPVAR) parse-sg examples/captions.jsonl | $(CAPVAR) union -o build/unions.jsonl
	$(CAPVAR) coverage build/unions.jsonl -o build/coverage.jsonl
	{ $(CAPVAR) compare -q build/coverage.jsonl; $(CAPVAR) overlap -q --size 1 build/unions.jsonl; \
	  $(CAPVAR) plan -q build/unions.jsonl; } \
	  | $(CAPVAR) report - build/unions.jsonl --title 'Model-written examples' -o build/report.html
	@echo 'These captions are model-written, with a planted difference: English dwells on people and'
	@echo 'animals, German on buildings, Japanese on sky and plants. So mixing should give more.'
	$(CAPVAR) compare build/coverage.jsonl --format table
	@echo 'The report is build/report.html.'

test: $(READY)
	OMP_NUM_THREADS=1 "$(BIN)/pytest" -m 'not slow' -n 2 --dist worksteal

test-slow: $(READY)
	"$(BIN)/pytest" -m slow

lint: $(READY)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy" --platform linux
	for system in win32 darwin; do \
	  "$(BIN)/mypy" --config-file .ci/platforms.ini --platform $$system --cache-dir .mypy_cache/$$system; done
	"$(BIN)/lint-imports"

# The man pages, the completions and docs/commands.md.
generated: $(READY)
	"$(BIN)/python" scripts/manual.py

# Pins what .venv holds now. A local tag such as +cpu would not install everywhere.
constraints:
	"$(BIN)/pip" list --format freeze --exclude-editable --exclude pip | sed 's/+.*//' > constraints.txt
