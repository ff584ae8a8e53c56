import pytest

from moorage.manifests.reader import read_manifests


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as one file."""

    def read(content, **options):
        path = tmp_path / "input.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_manifests([path], **options)

    return read
