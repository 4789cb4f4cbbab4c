"""Fixtures for all tests."""

import functools
import os
import subprocess
import sys
from typing import NamedTuple

import pytest

from folders import BUILD, DATA

sys.path.insert(0, str(BUILD / "python"))
# Once imported, ONNX Runtime would report to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@functools.cache
def has_gpu():
    """Asks the driver, not Saccade, so that a broken back end fails the GPU tests instead of skipping them."""
    try:
        return "GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout
    except FileNotFoundError:
        return False


def pytest_itemcollected(item):
    """Where there is a GPU, the tests that would run on the emulator run on it, and count as GPU tests."""
    device = item.callspec.params.get("device") if hasattr(item, "callspec") else None
    uses_cuda = device == "cuda" or "cuda_env" in item.fixturenames
    if uses_cuda and (has_gpu() or item.get_closest_marker("too_large_to_emulate")):
        item.add_marker("gpu")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def build_dir():
    return BUILD


@pytest.fixture(scope="session")
def shared():
    if not (DATA / "models").is_dir():
        pytest.skip(f"needs trained models and photographs in {DATA}; set SACCADE_TEST_DATA")
    return DATA


@pytest.fixture(scope="session", autouse=True)
def cache_dir(tmp_path_factory):
    """Keeps all tests out of the user's cache. All workers share its kernels, so that each is compiled once."""
    folder = tmp_path_factory.mktemp("cache")
    kernels = (folder.parents[1] if "PYTEST_XDIST_WORKER" in os.environ else folder.parent) / "kernels"
    kernels.mkdir(exist_ok=True)
    (folder / "kernels").symlink_to(kernels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SACCADE_CACHE", str(folder))
        # No test asks a publisher for a model.
        patch.setenv("SACCADE_MIRROR", str(DATA / "models"))
        yield folder


@pytest.fixture(scope="session")
def emulator_env(tmp_path_factory):
    """Variables under which a program finds the emulator in place of the CUDA driver and NVRTC."""
    folder = BUILD / "emulator"
    if not any(folder.glob("libcuda.so*")):
        pytest.skip("needs the GPU emulator, which is built with SACCADE_CUDA")
    # Its machine code is not the GPU's, so it has a cache of its own. All tests of this build share the kernels in it.
    cache = tmp_path_factory.mktemp("emulator_cache")
    (folder / "cache/kernels").mkdir(parents=True, exist_ok=True)
    (cache / "kernels").symlink_to(folder / "cache/kernels")
    libraries = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    # Its made-up times would pick fusions by chance, and each costs a compilation. Their own tests ask for them.
    return {"LD_LIBRARY_PATH": libraries, "SACCADE_CACHE": str(cache), "SACCADE_CUDA_FUSIONS": "none"}


@pytest.fixture(scope="session")
def cuda_env(request):
    """Variables for `--device cuda`: none on a real GPU, else the emulator's."""
    return {} if has_gpu() else request.getfixturevalue("emulator_env")


@pytest.fixture(scope="session")
def run_program():
    """Runs a program of the build folder, with `env` added to the environment, and checks its exit status."""

    def run(name, *arguments, env=None, status=0, timeout=600, **options):
        result = subprocess.run(
            [BUILD / name, *map(str, arguments)],
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
            **options,
        )
        assert status is None or result.returncode == status, f"exit status {result.returncode}\n{result.stderr}"
        return result

    return run


@pytest.fixture(scope="session")
def saccade(run_program):
    return functools.partial(run_program, "saccade")


class Device(NamedTuple):
    name: str
    env: dict

    @property
    def flags(self):
        return "--device", self.name


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Runs a test on the CPU, and on the GPU or else the emulator."""
    return Device(request.param, request.getfixturevalue("cuda_env") if request.param == "cuda" else {})


@pytest.fixture
def no_quarantine():
    """Variables under which AddressSanitizer keeps neither freed memory nor the frames of finished calls."""
    options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0:detect_stack_use_after_return=0"
    return {"ASAN_OPTIONS": options}
