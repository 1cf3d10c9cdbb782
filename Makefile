# Creates the environment in .conda/ and drives CMake. Plain CMake works without it.

ENV := $(CURDIR)/.conda
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
JOBS ?= $(shell nproc)
export PATH := $(ENV)/bin:$(PATH)
export CONDA_PREFIX := $(ENV)
export OCL_ICD_VENDORS := $(ENV)/etc/OpenCL/vendors

.PHONY: all configure demo test lint format bench clean

all: configure
	cmake --build build -j $(JOBS)

configure: $(ENV)/.tools
	cmake -S . -B build -G Ninja --log-level=WARNING -DTENSTOW_TESTS=ON -DTENSTOW_WERROR=ON \
	    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON

demo: all
	python examples/demo.py

test: all $(ENV)/.peers
	ctest --test-dir build -j $(JOBS) --output-on-failure
	python -m pytest -n $(JOBS) --dist loadfile

# FILES narrows either to some files.
lint format: configure $(ENV)/.peers
	.ci/lint $(if $(filter format,$@),--fix) $(FILES)

# BENCH names some of bench/bench_*.py: make bench BENCH="plan fit".
BENCH ?= $(patsubst bench/bench_%.py,%,$(wildcard bench/bench_*.py))
bench: all $(ENV)/.peers
	set -e; for name in $(BENCH); do PYTHONPATH=tests python bench/bench_$$name.py; done

clean:
	rm -rf build

$(ENV)/.tools: environment.yml
	@test -n "$(CONDA)" || { echo "make needs micromamba, mamba or conda on PATH" >&2; exit 1; }
	rm -rf $(ENV)
	mkdir -p .cache
	sed '/- pip:/,$$d' $< > .cache/tools.yml
	$(CONDA) env create --quiet --yes --prefix $(ENV) --file .cache/tools.yml
	touch $@

$(ENV)/.peers: $(ENV)/.tools
	mkdir -p .cache
	sed -n '/- pip:/,$$s/^      - //p' environment.yml > .cache/peers.txt
	python -m pip install --quiet -r .cache/peers.txt
	touch $@
