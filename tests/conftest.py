"""The fixtures of all Python tests, and the options --quick and --full."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("LITHE_BUILD_DIR", REPOSITORY / "build")).resolve()

USER_ENVIRONMENT = dict(os.environ)

# The package comes from the build tree, in this process and in those that tests start.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join([str(BUILD / "python"), str(REPOSITORY / "tools")])
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="deselect the tests marked slow")
    parser.addoption("--full", action="store_true", help="run all cases, and the tests marked full")


def pytest_collection_modifyitems(config, items):
    excluded = set() if config.getoption("--full") else {"full"}
    if config.getoption("--quick"):
        excluded.add("slow")
    if config.getoption("markexpr") != "sanitized":
        excluded.add("sanitized")

    def is_excluded(item):
        return any(marker.name in excluded for marker in item.iter_markers())

    config.hook.pytest_deselected(items=list(filter(is_excluded, items)))
    items[:] = [item for item in items if not is_excluded(item)]


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keeps the user's keys, trust list, plugins and compile cache out of the tests."""
    home = tmp_path_factory.mktemp("home")
    user_cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    with pytest.MonkeyPatch.context() as patch:
        # Downloads are the exception: they are pinned, and slow to fetch again.
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(user_cache / "huggingface")))
        patch.setenv(
            "LITHE_WORKLOADS",
            os.environ.get("LITHE_WORKLOADS", str(user_cache / "lithe-workloads")),
        )
        for kind in ("CONFIG", "DATA", "CACHE", "STATE"):
            patch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
        for name in ("LITHE_TRUST", "LITHE_PLUGIN_PATH"):
            patch.delenv(name, raising=False)
        yield home


@pytest.fixture(scope="session")
def full(request):
    """Whether sweeps run all their cases, rather than a fixed sample."""
    return request.config.getoption("--full")


@pytest.fixture(scope="session")
def user_environment():
    """The variables that pytest was started with, for builds that should find the user's ccache."""
    return USER_ENVIRONMENT


@pytest.fixture(scope="session")
def repository():
    return REPOSITORY


@pytest.fixture(scope="session")
def build_dir():
    return BUILD


@pytest.fixture(scope="session")
def cli():
    """Runs `lithe ARGS...`, checks its exit status, and returns the completed process."""

    def run(*args, status=0, **options):
        command = [BUILD / "bin" / "lithe", *map(str, args)]
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.returncode == status, result.stderr
        return result

    return run
