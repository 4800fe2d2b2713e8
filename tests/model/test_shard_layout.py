import pytest

from krepro.errors import KreproError
from krepro.model.shard_layout import LOADER_ROOT, loader_root
from support.provider import ROOT


@pytest.mark.parametrize("folder", ["lib", "bin", "lib/x86_64-linux-gnu", None])
def test_the_loaders_root_is_found_under_a_prefix_or_a_plugins_folder(tmp_path, folder):
    assert loader_root(tmp_path) == tmp_path / LOADER_ROOT
    root = tmp_path / (f"{folder}/hipdnn_plugins/engines" if folder else "") / ROOT
    root.mkdir(parents=True)
    assert loader_root(tmp_path) == root


def test_a_prefix_with_two_roots_is_refused(tmp_path):
    for folder in ("lib", "lib64"):
        (tmp_path / folder / "hipdnn_plugins/engines" / ROOT).mkdir(parents=True)
    with pytest.raises(KreproError, match="name one of those"):
        loader_root(tmp_path)
