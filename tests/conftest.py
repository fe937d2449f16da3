import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.support.ejecting import replace_every_node

os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
gc.set_threshold(50_000)  # With litellm loaded, each full collection takes a good part of a second.
_SETTINGS = ("STRATEGRAPH_MODEL", "STRATEGRAPH_STORE", "STRATEGRAPH_USER")

settings.register_profile(
    "seeded",
    derandomize=True,
    report_multiple_bugs=False,
    phases=[Phase.generate],  # Shrinking whole runs takes minutes.
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--ejected", action="store_true", help="use ejected copies in place of all the built-in nodes")
    group = parser.getgroup("hosted", "the tests marked hosted")
    group.addoption("--hosted-model", help="the model to call, with your key; by default, a server on loopback")
    group.addoption("--hosted-api-base", help="its server's URL, if not the provider's own")
    group.addoption("--hosted-window", type=int, help="its window in tokens, if litellm does not know it")
    group.addoption("--hosted-budget", type=float, default=0.10, help="the US dollars to spend at most (0.10)")


def pytest_configure(config):
    if config.getoption("ejected"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        replace_every_node(Path(folder.name))


@pytest.fixture(autouse=True)
def no_real_accounts(request, monkeypatch, tmp_path):
    """A developer's own keys and addresses must not turn a test into a paid call, unless they ask for one."""
    if request.node.get_closest_marker("hosted") and request.config.getoption("hosted_model"):
        return
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL", "_AUTH_TOKEN")) or name in _SETTINGS:
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "no-config"))


@pytest.fixture(params=["openai", "anthropic"])
def protocol(request):
    return request.param


@pytest.fixture(scope="session")
def transcripts():
    folder = Path(__file__).parents[2] / "shared" / "transcripts"
    if not folder.is_dir():
        pytest.skip("no folder of recorded runs beside the checkout")
    return folder
