# `make demo` and `make test` make their own environment. Choose its Python with PYTHON=..., its place with VENV=...
VENV ?= .venv
# `make test-all` and `make bench` also need current TensorFlow, the TPU compiler, and PyTorch to compare with.
CURRENT_VENV ?= .venv-current
REFERENCE_VENV ?= .venv-reference
COMPILER_HOME ?= .venv-compiler
JOBS ?= 2
# COMPILER=no leaves out the TPU compiler and its tests, where libtpu cannot be had.
COMPILER ?= yes

# TPUEstimator needs Python 3.10 or 3.11, so those come first.
ESTIMATOR_PYTHONS = 3.11 3.10
CURRENT_PYTHONS = 3.13 3.12 3.14
PYTEST = -m pytest -n $(JOBS) --dist worksteal

# The first working Python among some versions, on the PATH or in pyenv.
find_python = $(shell for version in $(1); do \
	for python in python$$version python3 "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/$$version.*/bin/python; do \
	"$$python" -c "import sys, ensurepip; assert sys.version.startswith('$$version.'); print(sys.executable)" \
	2>/dev/null && exit; done; done)
PYTHON ?= $(call find_python,$(ESTIMATOR_PYTHONS) $(CURRENT_PYTHONS))
CURRENT_PYTHON ?= $(call find_python,$(CURRENT_PYTHONS))

# Makes the environment $(1) with the Python $(2), unless it exists, and says what it got.
define make_environment
	@test -x "$(1)/bin/python" || { python="$(2)"; \
		test -n "$$python" || { echo "Found no Python for $(1). Install $(3), or name one: $(4)=/path/to/python"; exit 2; }; \
		"$$python" -m venv "$(1)"; }
	@"$(1)/bin/python" -c "import sys; print('Using Python %d.%d in $(1):' % sys.version_info[:2], \
		'both engines.' if sys.version_info < (3, 12) else 'the distribute engine only.')"
endef

.PHONY: install demo test test-all lint bench
install: $(VENV)/.installed

demo: install
	$(VENV)/bin/tpugan-train --experiment=demo --minutes=2.5
	$(VENV)/bin/tpugan-eval --model_dir=runs/demo
	$(VENV)/bin/tpugan-sample --model_dir=runs/demo --out=runs/demo/pictures --grid
	@echo "Look at runs/demo/pictures/grid.png, and at runs/demo/report.html for how it got there."

test: $(VENV)/.dev
	$(VENV)/bin/python $(PYTEST) -m "not slow"

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

test-all: export TPUGAN_CURRENT_PYTHON = $(abspath $(CURRENT_VENV))/bin/python
test-all: export TPUGAN_REFERENCE_PYTHON = $(abspath $(REFERENCE_VENV))/bin/python
test-all: export TPUGAN_COMPILER_PYTHON = $(abspath $(COMPILER_HOME))/compiler/bin/python
test-all: export TPUGAN_TEST_COMPILER = $(COMPILER)
test-all: test $(CURRENT_VENV)/.dev $(REFERENCE_VENV)/.installed
ifneq ($(COMPILER),no)
	TPUGAN_HOME=$(COMPILER_HOME) TPUGAN_COMPILER_PYTHON= $(VENV)/bin/tpugan-check --install_compiler
endif
	$(VENV)/bin/python $(PYTEST) -m slow
	$(CURRENT_VENV)/bin/python $(PYTEST) -m "not estimator and not once"

bench: install $(CURRENT_VENV)/.dev $(REFERENCE_VENV)/.installed
	$(VENV)/bin/python benchmarks/steps.py --torch_python=$(REFERENCE_VENV)/bin/python \
		--current_python=$(CURRENT_VENV)/bin/python

$(VENV)/.installed: setup.py
	$(call make_environment,$(VENV),$(PYTHON),Python 3.11,PYTHON)
	$(VENV)/bin/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(VENV)/bin/python -m pip install --quiet --editable '.[dev]'
	@touch $@

$(CURRENT_VENV)/.dev: setup.py
	$(call make_environment,$(CURRENT_VENV),$(CURRENT_PYTHON),Python 3.12 or later,CURRENT_PYTHON)
	$(CURRENT_VENV)/bin/python -m pip install --quiet --editable '.[dev]'
	@touch $@

$(REFERENCE_VENV)/.installed: | $(VENV)/.installed
	$(VENV)/bin/python -m venv $(REFERENCE_VENV)
	$(REFERENCE_VENV)/bin/python -m pip install --quiet torch==2.13.0 transformers pillow
	@touch $@
