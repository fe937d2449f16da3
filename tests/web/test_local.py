import pytest
from starlette.responses import Response

from strategraph import ConfigurationError
from strategraph.web.local import LocalGuard
from tests.support.web import Client

TOKEN = "0123456789abcdef"
FRONT_END = "http://localhost:3000"


@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        (None, {}, 200),
        (None, {"host": "[::1]:8000"}, 200),
        (None, {"host": "127.0.0.1:8000", "origin": "http://127.0.0.1:8000"}, 200),
        (None, {"origin": FRONT_END, "sec-fetch-site": "same-site"}, 200),
        (None, {"origin": "http://localhost:3001"}, 403),
        (None, {"origin": "null"}, 403),
        (None, {"sec-fetch-site": "cross-site"}, 403),
        (None, {"host": "rebound.invalid:8000", "origin": "http://rebound.invalid:8000"}, 403),
        (None, {"host": "localhost.rebound.invalid"}, 403),
        (TOKEN, {}, 401),
        (TOKEN, {"authorization": f"Bearer {TOKEN}0"}, 401),
        (TOKEN, {"authorization": b"Bearer \xe9"}, 401),
        (TOKEN, {"authorization": f"Bearer {TOKEN}", "host": "desk.invalid"}, 200),
        (TOKEN, {"authorization": f"Bearer {TOKEN}", "origin": "https://other.invalid"}, 403),
    ],
)
async def test_who_gets_through(token, headers, status):
    client = Client(LocalGuard(Response(), token, [FRONT_END]))
    assert (await client.http.post("/", headers=headers)).status_code == status


@pytest.mark.parametrize("origin", [FRONT_END, "https://other.invalid"])
async def test_only_a_named_origin_passes_a_preflight(origin):
    headers = {"origin": origin, "access-control-request-method": "POST"}
    response = await Client(LocalGuard(Response(), TOKEN, [FRONT_END])).http.options("/", headers=headers)
    assert ("access-control-allow-origin" in response.headers) == (origin == FRONT_END)


@pytest.mark.parametrize("options", [{"token": "short"}, {"origins": ["*"]}, {"origins": [f"{FRONT_END}/"]}])
def test_a_weak_setting_is_refused(options):
    with pytest.raises(ConfigurationError):
        LocalGuard(Response(), **options)
