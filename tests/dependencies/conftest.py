import pytest

from support.wheels import Index


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder of wheels, which is all that an installer can reach."""
    index = Index(tmp_path / "wheels")
    for name in ("PIP_NO_INDEX", "UV_OFFLINE", "UV_NO_CONFIG"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("UV_DEFAULT_INDEX", tmp_path.as_uri())
    for name in ("PIP_FIND_LINKS", "UV_FIND_LINKS"):
        monkeypatch.setenv(name, str(index.folder))
    return index


@pytest.fixture
def environment(index, tmp_path, monkeypatch):
    """The project's environment. It has no pip."""
    environment = index.environment(tmp_path / "venv")
    monkeypatch.setenv("VIRTUAL_ENV", str(environment.folder))
    return environment
