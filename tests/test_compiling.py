"""Numba's cache saves time, and nothing that happens to it stops the work."""

import errno
import shutil

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from nncomplexity.support.compiling import jit


def doubled(value):
    return 2 * value


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_cached():
    function = jit(doubled)
    assert function(21) == 42
    return bool(function.stats.cache_hits)


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_cut_cache_is_written_again(cache, ending):
    assert [is_cached(), is_cached()] == [False, True]
    (file,) = cache.rglob(f"*.{ending}")
    file.write_bytes(file.read_bytes()[:10])
    assert [is_cached(), is_cached()] == [False, True]


def test_a_full_disk(cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert [is_cached(), is_cached()] == [False, False]


def test_a_folder_that_is_gone_and_cannot_come_back(cache):
    function = jit(doubled)
    shutil.rmtree(cache)
    cache.touch()
    assert function(21) == 42
