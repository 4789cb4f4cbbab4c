"""A Ray cluster that stays on this machine, for the benchmark and the tests."""

import contextlib
import importlib
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

# Ray reads it once for a process, so all clusters share it.
TOKEN = secrets.token_hex()


@contextlib.contextmanager
def settings(home: Path, environment: Mapping[str, str]) -> Iterator[Any]:
    """Gives Ray, which reads some of its variables on import, and so must be imported only in here."""
    import saccade

    # Without this file Ray asks the cloud providers' metadata addresses where it is, even with its statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    variables = {
        "HOME": str(home),
        "SACCADE_CACHE": os.environ.get("SACCADE_CACHE", str(Path.home() / ".cache/saccade")),
        "PYTHONPATH": os.pathsep.join([os.path.dirname(saccade.__path__[0]), *filter(None, [os.getenv("PYTHONPATH")])]),
        "RAY_USAGE_STATS_ENABLED": "0",  # Ray Data would also query a Prometheus for them.
        # On Linux too, this keeps Ray on loopback, and from finding its address by the route to a public DNS server.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
        # Or else the repr() of a data set, after the cluster's end, starts another one without these settings.
        "RAY_ENABLE_AUTO_CONNECT": "0",
        "RAY_AUTH_TOKEN": TOKEN,
    }
    with mock.patch.dict(os.environ, variables | dict(environment)):
        ray = importlib.import_module("ray")
        if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
            raise RuntimeError("Ray was imported too early to stay on loopback")
        yield ray


@contextlib.contextmanager
def cluster(home: Path, environment: Mapping[str, str], **options: Any) -> Iterator[Any]:
    """The options are ray.init()'s."""
    # Ray's sockets need a short path.
    with settings(home, environment) as ray, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state:
        try:
            # With "TPU", it does not ask about those either, on a machine that has some.
            ray.init("local", resources={"TPU": 0}, include_dashboard=False, _temp_dir=state, **options)
            yield ray
        finally:
            ray.shutdown()
