import pytest

from tests.support.compressing import COMPRESSORS


@pytest.fixture(params=COMPRESSORS)
def compressor(request):
    return COMPRESSORS[request.param]
