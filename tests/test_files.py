import stat
import sys

import pytest

from nncomplexity.support.files import write_atomically


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    path = tmp_path / "report.json"
    path.write_bytes(b"old")
    path.chmod(0o600)
    write_atomically(path, b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", 0o600)
