# Each target first installs what it needs: missing system packages, and pinned wheels in .venv.
#
#   make            builds build/saccade, and installs the Python package into .venv
#   make wheel      packs that build into dist/
#   make install    installs the command and the C++ library under PREFIX (/usr/local)
#   make demo       finds the objects in a photograph, or in INPUT=..., and leaves the results in demo/
#   make test       runs all tests; those that need a GPU or trained models skip without them
#   make gpu-test   runs the GPU tests
#   make ray-test   installs Ray, and tests saccade.ray on local clusters
#   make sanitize   runs the tests under AddressSanitizer and UBSan
#   make tsan       runs the tests of threads under ThreadSanitizer
#   make fuzz       fuzzes each parser in FUZZERS for FUZZ_SECONDS, and leaves what it finds in build-asan/findings/
#   make board      cross-compiles the command and the C++ library for 64-bit ARM, into build-board/dist/
#   make board-test runs the tests of the AXERA back end and of the operators on that build, under qemu
#   make lint       runs the formatters' checks and the linters
#   make format     formats all sources
#
# CMAKE_FLAGS adds options such as -DSACCADE_CUDA=OFF, and PRESET=dev is quicker to rebuild.

PRESET ?= release
PYTHON ?= python3
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
FUZZERS ?= npy card engine plan axmodel onnx coco kserve mot list picture
FUZZ_SECONDS ?= 60

LIBRARY_PACKAGES := fonts-dejavu-core \
  libcli11-dev libcurl4-openssl-dev libexif-dev libfmt-dev libfreetype-dev libhwy-dev libjpeg-dev libpng-dev \
  libprotobuf-dev libssl-dev libxxhash-dev libyaml-cpp-dev libzip-dev nlohmann-json3-dev
VIDEO_PACKAGES := libavcodec-dev libavdevice-dev libavformat-dev libavutil-dev libswresample-dev libswscale-dev \
  libheif-dev libmicrohttpd-dev libsdl2-dev libtiff-dev libwebp-dev
BUILD_PACKAGES := g++ cmake ninja-build pkg-config python3-dev python3-venv ca-certificates protobuf-compiler \
  $(LIBRARY_PACKAGES) $(if $(findstring SACCADE_VIDEO=OFF,$(CMAKE_FLAGS)),,$(VIDEO_PACKAGES))
WHEEL_PACKAGES := dpkg-dev nasm libdav1d-dev libde265-dev libffmpeg-nvenc-dev libopenh264-dev
TEST_PACKAGES := curl libgtest-dev libgmock-dev ffmpeg libffmpeg-nvenc-dev libheif-examples xdotool xvfb
# Versions of clang-format differ in what they write.
CLANG_FORMAT := clang-format-14
# Debian's default cannot parse ranges. From version 22, which Ubuntu lacks, clang-tidy passes over system headers.
LLVM := $(if $(shell grep -s '^ID=debian' /etc/os-release),-22)
CLANG_TIDY := clang-tidy$(LLVM)

PIP_INSTALL := .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile
CONFIGURE := cmake --preset $(PRESET) --log-level=WARNING $(CMAKE_FLAGS)
# As an editable install: .venv takes the package and the command from the build folder.
LINK_PACKAGE := echo "$(CURDIR)/build/python" > "$$(echo .venv/lib/python*/site-packages)/saccade.pth" && \
  ln -sf "$(CURDIR)/build/saccade" .venv/bin/
THREADED_PROGRAMS := saccade_cli saccade_extension sanitized_python engine_device_checks reader_driver video_driver \
  example_camera mock_camera stream_checks
THREADED_TESTS := tests/pipeline tests/cli/test_openpose.py tests/engine/test_engine_api.py::test_contexts \
  tests/media/test_display.py tests/media/test_gpu_pictures.py tests/media/test_live_video.py \
  tests/ops/test_nms.py::test_threads_share_a_large_batch_on_the_cpu \
  tests/python/test_jobs.py::test_a_batch_of_every_kind_of_picture \
  tests/python/test_jobs.py::test_files_do_not_keep_a_camera_from_a_slow_loop \
  tests/python/test_python_api.py::test_threads_share_an_engine_and_a_task
SOURCE_FOLDERS := $(wildcard bench cli examples include plugins python src tests tools)
FORMAT_CPP := find $(SOURCE_FOLDERS) -regex '.*\.\(cpp\|hpp\|cuh\|h\)' | xargs $(CLANG_FORMAT)

.PHONY: all wheel install demo test gpu-test ray-test sanitize tsan fuzz board board-test lint format clean
.PHONY: packages test-programs asan-folder tsan-folder
.NOTPARALLEL:

all: .venv/build.installed
	$(CONFIGURE) $(if $(wildcard build/CMakeCache.txt),,-DSACCADE_TESTS=OFF)
	cmake --build build -j $(JOBS) --target saccade_cli saccade_library saccade_python
	@$(LINK_PACKAGE)

wheel: all
	@cmake/install-packages.sh $(WHEEL_PACKAGES)
	for library in ffmpeg libheif libtiff; do cmake/wheel-$$library.sh build/wheel-libraries $(JOBS) || exit; done
	cmake/make-wheel.sh .venv/bin/python build dist build/wheel-libraries

install: all
	cmake --install build --strip --prefix "$(PREFIX)"

# The photograph is NASA's portrait of Eileen Collins, in the public domain. INPUT is passed as an environment variable,
# so that the shell does not parse it.
demo: export DEMO_INPUT = $(value INPUT)
demo: all
	@test -n "$$DEMO_INPUT" || $(PIP_INSTALL) --constraint requirements/dev.txt scikit-image
	@input=$${DEMO_INPUT:-$$(echo .venv/lib/python*/site-packages/skimage/data/astronaut.png)}; set -x; \
	  build/saccade detect --output demo/ --json demo/results.json -- "$$input"
	@cat demo/results.json
	@echo "The drawn picture and its JSON:" demo/*

test: test-programs
	ctest --test-dir build -j $(JOBS) --output-on-failure
	.venv/bin/python -m pytest -n $(JOBS)

# Where the driver lists a GPU, a test that finds none has failed.
gpu-test: test-programs
	$$(nvidia-smi -L >/dev/null 2>&1 && echo env SACCADE_REQUIRE_GPU=1) ctest --test-dir build -L gpu --output-on-failure
	.venv/bin/python -m pytest -m gpu -rsfEP

ray-test: test-programs .venv/ray.installed
	.venv/bin/python -m pytest tests/python/test_ray.py

# The emulator is the ordinary build's, since it needs g++.
sanitize: test-programs asan-folder
	cmake --build build-asan -j $(JOBS)
	tests/sanitize.sh $(JOBS)

tsan: test-programs tsan-folder
	cmake --build build-tsan -j $(JOBS) --target $(THREADED_PROGRAMS)
	SANITIZER=tsan tests/sanitize.sh $(JOBS) $(THREADED_TESTS)

fuzz: asan-folder
	cmake --build build-asan -j $(JOBS) --target $(addprefix fuzz_,$(FUZZERS))
	tests/fuzz/run.sh $(FUZZ_SECONDS) $(FUZZERS)

board: .venv/build.installed
	@cmake/install-packages.sh g++-aarch64-linux-gnu
	@cmake/make-sysroot.sh build-board/sysroot $(LIBRARY_PACKAGES) libgtest-dev libgmock-dev --alone $(VIDEO_PACKAGES)
	cmake --preset board --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build-board -j $(JOBS) --target saccade_cli saccade_library
	cmake --install build-board --strip --prefix build-board/dist

# The stand-ins for AXERA's libraries have this machine's own build compute for them.
board-test: export SACCADE_BOARD_BUILD = $(CURDIR)/build-board
board-test: export SACCADE_BOARD_RUNNER = qemu-aarch64 -cpu cortex-a53 -L "$(CURDIR)/build-board/sysroot"
board-test: all board .venv/dev.installed
	@cmake/install-packages.sh qemu-user
	cmake --build build-board -j $(JOBS) --target board_tests
	ctest --test-dir build-board -R '^(nms|pixels)[.]' -E OnGpu --no-tests=error --output-on-failure
	.venv/bin/python -m pytest -n $(JOBS) tests/axera tests/board tests/ops/test_paf.py -k 'not cuda and not gpu'

# clang-tidy reads the unity sources, so it parses each module's headers once.
lint: test-programs
	@cmake/install-packages.sh $(CLANG_FORMAT) $(CLANG_TIDY)
	$(FORMAT_CPP) --dry-run --Werror
	.venv/bin/python -m ruff format --check .
	.venv/bin/python -m ruff check .
	.venv/bin/python -m mypy
	run-$(CLANG_TIDY) -p build -j $(JOBS) -quiet -extra-arg=-w \
	  -header-filter='^$(CURDIR)/(bench|cli|examples|include|plugins|python|src|tests|tools)/' '^(?!.*/(generated|nanobind[^/]*)/)'

format: .venv/dev.installed
	@cmake/install-packages.sh $(CLANG_FORMAT)
	$(FORMAT_CPP) -i
	.venv/bin/python -m ruff format .

clean:
	rm -rf build build-asan build-board build-tsan demo dist

test-programs: .venv/build.installed .venv/dev.installed
	@cmake/install-packages.sh $(TEST_PACKAGES)
	$(CONFIGURE) -DSACCADE_TESTS=ON
	cmake --build build -j $(JOBS)
	@$(LINK_PACKAGE)

asan-folder tsan-folder: %-folder: .venv/build.installed .venv/dev.installed
	@cmake/install-packages.sh $(TEST_PACKAGES) clang$(LLVM) libclang-rt$(LLVM)-dev llvm$(LLVM)
	cmake --preset $* --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++$(LLVM) $(CMAKE_FLAGS)

packages:
	@cmake/install-packages.sh $(BUILD_PACKAGES)

.venv/bin/pip: | packages
	$(PYTHON) -m venv .venv

.venv/%.installed: requirements/%.txt | .venv/bin/pip
	$(PIP_INSTALL) --requirement $<
	@touch $@
