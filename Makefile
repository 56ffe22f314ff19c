# Each goal first installs what it lacks on Debian 12. All but Debian's packages lands in build/.

BUILD_PACKAGES := ccache clang-22 cmake liblld-22-dev libmlir-22-dev libonnx-dev libprotobuf-dev \
  libzstd-dev lld-22 llvm-22-dev llvm-22-tools mlir-22-tools ninja-build \
  protobuf-compiler python3-dev python3-venv zlib1g-dev
TEST_PACKAGES := gcc-riscv64-linux-gnu git libc6-dev-arm64-cross libc6-dev-riscv64-cross \
  libgcc-12-dev-arm64-cross libgomp1 qemu-system-misc
STYLE_PACKAGES := clang-format-22 shellcheck

JOBS ?= $(shell nproc)
PYTHON := build/venv/bin/python
PIP := $(PYTHON) -m pip --quiet --disable-pip-version-check
PACKAGE := build/venv/pyproject.toml
VENV := build/venv/requirements.txt
QEMU := build/qemu/qemu-x86_64
BOCHS := build/bochs
ONEDNN_HEADER := build/onednn/include/dnnl.h
ORT_HEADER := build/onnxruntime/include/onnxruntime_c_api.h
# The first release with each version of the C API that the custom-op library can ask for.
OLD_ORTS := build/onnxruntime/1.15.0 build/onnxruntime/1.16.0 build/onnxruntime/1.17.0
LLAMA_SOURCE := build/llama.cpp/source
BOARD_ORTS := build/onnxruntime/riscv64 build/onnxruntime/arm64

TEST_DOWNLOADS := $(VENV) $(QEMU) $(BOCHS) $(OLD_ORTS) $(BOARD_ORTS)
LIT := build/venv/bin/lit --succinct --verbose -j $(JOBS) test/lit
PYTEST := $(PYTHON) -m pytest -q -n $(JOBS) --dist worksteal

# apt cannot run twice at once, and ninja has its own jobs.
ifndef OVERLAP
.NOTPARALLEL:
endif
.PHONY: all accelerate check test test-build sweep fuzz demo firmware style lint bench wheel test-install \
  ggml ggml-kernels test-ggml-build configure packages cross-packages test-packages clean

all: configure
	ninja -C build -j $(JOBS)

# Every build has what `epifuse accelerate` needs.
accelerate: all

check: style test-build
	$(LIT)
	$(PYTEST) -m sample

test: test-build test-ggml-build
	$(LIT)
	$(PYTEST) -rfEs --durations 25

# The downloads arrive while the compiler is built.
test-build: test-packages configure
	@$(MAKE) --no-print-directory --silent OVERLAP=1 --jobs 2 all $(TEST_DOWNLOADS)

# llama.cpp's tools take longer to build than all else, so the tests go without them.
test-ggml-build: ggml-kernels
	LLAMA_CPP= TARGET=host scripts/build-ggml.sh $(JOBS) test-backend-ops llama
	LLAMA_CPP= TARGET=riscv64 scripts/build-ggml.sh $(JOBS) test-backend-ops

# What takes too long for every change: more random programs, and all x86 kernels under Bochs.
SEEDS ?= 50:5000
QUICK_SEEDS ?= 30:10000
sweep: test-build
	EPIFUSE_TEST_BOCHS=1 $(PYTEST) -k 'x86-64-v4 or alderlake' test/codegen test/release
	$(PYTHON) test/differential/run.py $(SEEDS)
	$(PYTHON) test/differential/run.py $(QUICK_SEEDS) --kind quick

fuzz: test-build
	@scripts/install-packages.sh libclang-rt-22-dev
	cmake --preset fuzz
	cmake --build --preset fuzz -j $(JOBS)
	ctest --preset fuzz -j $(JOBS)

# The cross compiler comes before the build, as the packages of the tests do.
demo: cross-packages all $(VENV) $(QEMU)
	$(PYTHON) examples/digits/classify.py
	$(PYTHON) examples/resnet/demo.py

cross-packages:
	@scripts/install-packages.sh gcc-riscv64-linux-gnu libc6-dev-riscv64-cross

firmware: all $(VENV)
	@scripts/install-packages.sh qemu-system-misc
	$(PYTHON) examples/firmware/run.py

# The plug-in for llama.cpp. It takes LLAMA_CPP=DIR, TARGET=riscv64 and LLAMA_CMAKE_ARGS=WORDS.
ggml: ggml-kernels
	scripts/build-ggml.sh $(JOBS) tools

ggml-kernels: configure
	ninja -C build -j $(JOBS) epifuse-ggml-kernels

# Here and in `make lint`, FILES="a.cpp b.py" checks those files alone.
style: $(PACKAGE)
	@scripts/install-packages.sh $(STYLE_PACKAGES)
	$(PYTHON) scripts/lint.py --style --jobs $(JOBS) $(FILES)

lint: configure $(VENV) $(ONEDNN_HEADER) $(LLAMA_SOURCE)
	@scripts/install-packages.sh $(STYLE_PACKAGES) clang-tidy-22
	ninja -C build epifuse-tablegen EpifuseOnnxProto
	$(PYTHON) scripts/lint.py --jobs $(JOBS) $(FILES)

# The peers come from conda-forge, with micromamba.
bench: all $(VENV) $(QEMU)
	@scripts/install-packages.sh time
	$(PYTHON) bench/run.py

# Manylinux wheels in dist/, around the library that is already built: one for Debian's Python 3.11,
# and one for 3.12 and later. The second needs micromamba, or an interpreter as PYTHON_312.
PYTHON_312 ?= $(if $(shell command -v micromamba),build/python3.12/bin/python)
BUILD_WHEEL := -m pip --quiet --disable-pip-version-check wheel --no-build-isolation --no-deps \
  --wheel-dir build/wheel . \
  --config-settings cmake.define.EPIFUSE_LIBRARY="$(CURDIR)/build/lib/libepifuse.so"
wheel: all $(filter build/%,$(PYTHON_312))
	$(PIP) install -c requirements.txt auditwheel patchelf
	rm -rf build/wheel dist
	$(PYTHON) $(BUILD_WHEEL)
ifeq ($(PYTHON_312),)
	@echo "Without micromamba or PYTHON_312, only the wheel for Python 3.11 is built."
else
	$(PYTHON_312) -m venv build/wheel/venv
	build/wheel/venv/bin/pip --quiet --disable-pip-version-check install -c requirements.txt \
	  nanobind scikit-build-core
	build/wheel/venv/bin/python $(BUILD_WHEEL)
endif
	mkdir dist
	printf '%s\n' build/wheel/*.whl | PATH="$(CURDIR)/build/venv/bin:$$PATH" \
	  xargs -n 1 -P $(JOBS) auditwheel repair --strip -w dist

# Installs the wheels, and then the latest commit from source, most of it out of ccache.
test-install: test-packages build/python3.12/bin/python build/python3.14/bin/python wheel \
  $(VENV) $(QEMU)
	$(PYTEST) --durations 3 test/install/check_installs.py

build/python%/bin/python:
	scripts/fetch-python.sh $* build/python$*

configure: $(PACKAGE) $(ORT_HEADER)
	@grep -qsx EPIFUSE_PYTHON:BOOL=ON build/CMakeCache.txt && test -f build/build.ninja || \
	  cmake -S . -B build -G Ninja -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
	    -DEPIFUSE_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/$(PYTHON)"

packages:
	@scripts/install-packages.sh $(BUILD_PACKAGES)

# Before the build: an upgrade of a system header would spoil the precompiled one.
test-packages:
	@scripts/install-packages.sh $(TEST_PACKAGES)

# The package is installed in place, without its native module, which ninja builds.
$(PACKAGE): pyproject.toml | packages
	/usr/bin/python3 -m venv build/venv
	$(PIP) install -c requirements.txt nanobind numpy ruff scikit-build-core
	$(PIP) install --no-build-isolation --editable . \
	  --config-settings wheel.cmake=false --config-settings wheel.py-api=py3 \
	  --config-settings editable.mode=inplace
	cp pyproject.toml $@

$(VENV): requirements.txt | $(PACKAGE)
	$(PIP) install -r requirements.txt
	cp requirements.txt $@

$(QEMU):
	scripts/fetch-qemu.sh build/qemu

$(LLAMA_SOURCE): scripts/fetch-llama-cpp.sh | $(PACKAGE)
	$< $(PYTHON) $@
	touch $@

$(BOCHS):
	scripts/fetch-bochs.sh $@

# For clang-tidy to read the benchmark.
$(ONEDNN_HEADER):
	scripts/fetch-headers.sh libdnnl-dev . $(@D)

# CMake looks for the header again when its cache has changed.
$(ORT_HEADER):
	scripts/fetch-headers.sh libonnxruntime-dev onnxruntime $(@D)
	touch -c build/CMakeCache.txt

build/onnxruntime/numpy: | $(PACKAGE)
	$(PIP) install --no-compile --no-deps --target $@ numpy==1.26.4

$(OLD_ORTS): | build/onnxruntime/numpy
	$(PIP) install --no-compile --no-deps --target $@ onnxruntime==$(@F)

$(BOARD_ORTS):
	scripts/fetch-board-runtime.sh $(@F) $@

clean:
	rm -rf build dist python/epifuse/*.so
