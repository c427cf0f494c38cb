import pytest

from nncomplexity.frontends import search


@pytest.fixture(params=["listed", "joined"])
def either_search(request, monkeypatch):
    monkeypatch.setattr(search, "FEW_PATHS", 64 if request.param == "listed" else 1)
    return request.param
