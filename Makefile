PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo lint test gpu

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/tuneyard demo --output demo-output

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

# The tests and benchmarks that want a GPU. DATA is the folder with flowers.tar.gz; see docs/performance.md.
gpu: install
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'PyTorch finds no GPU here.')"
	$(BIN)/pytest tests/models -k "gpu or cuda"
	$(BIN)/python -m benchmarks.recomputation --batch 64
	$(BIN)/python -m benchmarks.recomputation --batch 64 --compile
ifdef DATA
	$(BIN)/python -m pip install --constraint constraints.txt lightning
	$(BIN)/python -m benchmarks.classification "$(DATA)"
	$(BIN)/python -m benchmarks.fine_tuning "$(DATA)" --epochs 20
	$(BIN)/python -m benchmarks.shrinking "$(DATA)"
endif
