import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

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


@pytest.fixture(autouse=True)
def no_real_accounts(monkeypatch, tmp_path):
    """A developer's own keys and addresses must not turn a test into a paid call."""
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
