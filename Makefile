# Creates the environment in .conda/ and drives CMake. Plain CMake works without it.

ENV := $(CURDIR)/.conda
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
# Stamps named by the file's contents, so that a checkout which only touches it remakes nothing.
SUM := $(firstword $(shell cksum environment.yml))
TOOLS := $(ENV)/.tools-$(SUM)
PEERS := $(ENV)/.peers-$(SUM)
ARCH := $(shell uname -m)
SYSROOT := $(CURDIR)/.cache/glibc-2.28
JOBS ?= $(shell nproc)
export PATH := $(ENV)/bin:$(PATH)
export CONDA_PREFIX := $(ENV)
MAKEFLAGS += --no-print-directory
# From 1.30, ONNX Runtime reports its use to its maker unless this is set.
export ORT_DISABLE_TELEMETRY := 1
export OCL_ICD_VENDORS := $(ENV)/etc/OpenCL/vendors

.PHONY: all configure demo wheel test test-versions lint format bench chart sanitize fuzz clean

all: configure
	cmake --build build -j $(JOBS)

configure: $(TOOLS)
	cmake -S . -B build -G Ninja --log-level=WARNING -DTENSTOW_TESTS=ON -DTENSTOW_WERROR=ON \
	    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DTENSTOW_PYTHON=$$(test -x $(ENV)/bin/cython && echo ON || echo OFF)

demo: all
	python examples/demo.py

# Built against the oldest glibc that ONNX Runtime's own wheels run on.
DIST ?= dist
wheel: $(PEERS) $(SYSROOT)/.complete
	rm -rf build/wheel
	CFLAGS=--sysroot=$(SYSROOT)/$(ARCH)-conda-linux-gnu/sysroot python -m build --no-isolation -o build/wheel
	auditwheel repair --plat manylinux_2_28_$(ARCH) --only-plat -w $(DIST) build/wheel/*.whl
	cp build/wheel/*.tar.gz $(DIST)

test: $(PEERS)
	$(MAKE) all
	ctest --test-dir build -j $(JOBS) --output-on-failure
	python -m pytest -n $(JOBS) --dist loadfile

# The runner's tests again, on the oldest and the newest ONNX Runtime that we support.
VERSIONS ?= 1.24.1 1.32.0
test-versions: $(PEERS)
	$(MAKE) all
	.ci/versions $(VERSIONS)

# The tests again under ASan and UBSan, with line coverage, and then the threaded ones under TSan.
sanitize: $(PEERS)
	.ci/sanitize

# Needs clang 19 with libFuzzer. make fuzz FUZZ_SECONDS=600 FUZZ_TARGETS=onnx
FUZZ_SECONDS ?= 10
fuzz: $(PEERS)
	CC=clang-19 cmake -S . -B build/fuzz -G Ninja --log-level=WARNING -DTENSTOW_TESTS=ON \
	    -DCMAKE_BUILD_TYPE=RelWithDebInfo -DTENSTOW_SANITIZE=fuzzer-no-link,address,undefined
	cmake --build build/fuzz -j $(JOBS) --target $(patsubst fuzz/seeds_%.py,fuzz_%,$(wildcard fuzz/seeds_*.py))
	python fuzz/run.py build/fuzz $(FUZZ_TARGETS) --seconds $(FUZZ_SECONDS)

# FILES narrows either to some files.
lint format: $(PEERS)
	$(MAKE) configure
	.ci/lint $(if $(filter format,$@),--fix) $(FILES)

# BENCH names some of bench/bench_*.py: make bench BENCH="plan fit".
BENCH ?= $(patsubst bench/bench_%.py,%,$(wildcard bench/bench_*.py))
bench: $(PEERS)
	$(MAKE) all
	set -e; for name in $(BENCH); do PYTHONPATH=tests python bench/bench_$$name.py; done

# Redraws docs/memory.svg from the last `make bench BENCH=memory`.
chart: $(PEERS)
	PYTHONPATH=tests python bench/draw_memory.py

clean:
	rm -rf build

$(TOOLS):
	@test -n "$(CONDA)" || { echo "make needs micromamba, mamba or conda on PATH" >&2; exit 1; }
	rm -rf $(ENV)
	mkdir -p .cache
	sed '/- pip:/,$$d' environment.yml > .cache/tools.yml
	$(CONDA) env create --quiet --yes --prefix $(ENV) --file .cache/tools.yml
	touch $@

$(SYSROOT)/.complete:
	rm -rf $(SYSROOT)
	$(CONDA) create --quiet --yes --prefix $(SYSROOT) --override-channels --channel conda-forge \
	    sysroot_linux-$(ARCH:x86_%=%)=2.28
	touch $@

$(PEERS): $(TOOLS)
	mkdir -p .cache
	sed -n '/- pip:/,$$s/^      - //p' environment.yml > .cache/peers.txt
	python -m pip install --quiet -r .cache/peers.txt
	touch $@
