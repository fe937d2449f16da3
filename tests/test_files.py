"""Files that are written for a user."""

import contextlib
import os
import subprocess
import sys

import pytest

from strategraph import StrategraphError
from strategraph.experiments import load_transcripts
from strategraph.strategies import single_run
from strategraph.viz import draw
from tests.support.recordings import long_run

resource = pytest.importorskip("resource")


@contextlib.contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(params=["picture", "transcript"])
def save(request):
    return draw(single_run()).save if request.param == "picture" else load_transcripts(long_run())[0].save


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_a_file_is_replaced_whole_or_not_at_all(tmp_path, save, link):
    path = real = tmp_path / "real.mmd"
    real.write_text("earlier")
    real.chmod(0o640)
    if link:
        link(real, path := tmp_path / "link.mmd")
    with pytest.raises(StrategraphError, match="Cannot write"), room_for(50):
        save(path)
    assert (real.read_text(), set(tmp_path.iterdir())) == ("earlier", {real, path})
    save(path)
    save(tmp_path / "new.mmd")
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == ((tmp_path / "new.mmd").read_bytes(), 0o640)


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "pipe.mmd")
    with open(os.open(tmp_path / "pipe.mmd", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        picture = draw(single_run(), tmp_path / "pipe.mmd")
        assert pipe.read() == picture.render("mmd") + "\n"


@pytest.mark.slow
def test_standard_output_that_goes_to_a_file_is_not_replaced(tmp_path):
    code = "from strategraph._files import write_file; write_file('/dev/stdout', 'report'); print(' and more')"
    with (tmp_path / "out").open("a") as out:
        subprocess.run([sys.executable, "-c", code], stdout=out, check=True)
    assert (tmp_path / "out").read_text() == "report and more\n"
