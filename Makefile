PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo lint pytest test slow gpu

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt client/requirements.txt $(wildcard requirements/*.txt)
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

# One process more than two cores can run, since many tests mostly wait for a server, a lease or a browser.
TEST_PROCESSES ?= 3

pytest: install
	$(BIN)/pytest -m "not slow" --numprocesses $(TEST_PROCESSES) --dist loadgroup --no-loadscope-reorder

test: install
	$(MAKE) --jobs 2 --keep-going lint pytest

slow: install
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadgroup $(shell grep -rl --include='*.py' pytest.mark.slow tests)

# The tests and benchmarks that want a GPU. DATA is the folder of the datasets in docs/performance.md. Nothing is
# installed, since GPU machines often have their own PyTorch and no network. A failure doesn't stop what follows it.
GPU_PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))
GPU_TESTS ?= tests/gpu

gpu:
	@$(GPU_PYTHON) -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'PyTorch finds no GPU here.')"
	@failed=; \
	run() { echo "== $$*"; began=$$(date +%s); $(GPU_PYTHON) -m "$$@" || failed="$$failed $$1"; \
		echo "== $$1 took $$(($$(date +%s) - began)) s"; }; \
	run pytest -m gpu --numprocesses 4 $(GPU_TESTS); \
	run benchmarks.recomputation --batch 64; \
	run benchmarks.gpu_classifier; \
	if [ -n "$(DATA)" ]; then \
		for name in gpu_main_job gpu_detector gpu_busy; do run benchmarks.$$name "$(DATA)"; done; \
	else \
		echo "Without DATA, gpu_main_job, gpu_detector and gpu_busy were not run."; \
	fi; \
	[ -z "$$failed" ] || { echo "Failed or missed a target:$$failed"; exit 1; }
