import dataclasses
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest
import torch

import devsim
from devsim.data import idx


def test_digits_are_split_once_and_for_all():
    digits = devsim.data.load()
    parts = (digits.train, digits.validation, digits.test)
    assert [len(part) for part in parts] == [1199, 239, 359] and digits.classes == 10
    assert len(torch.cat([part.x for part in parts]).unique(dim=0)) == 1797
    assert torch.equal(digits.test.x, devsim.data.load().test.x) and digits.train.x.max() == 1


def test_task_streams():
    digits = devsim.data.load()
    (plain, _), (shuffled, _) = (next(task.test.batches(5)) for task in devsim.data.permuted(digits, 2))
    assert not torch.equal(plain, shuffled) and torch.equal(
        plain.flatten(1).sort()[0], shuffled.flatten(1).sort()[0]
    )
    third = devsim.data.split(digits, 5)[2]
    assert third.head == 2 and torch.equal(third.test.x[third.test.y == 1], digits.test.x[digits.test.y == 5])
    with pytest.raises(devsim.DevsimError, match="equal tasks"):
        devsim.data.split(digits, 3)


@pytest.fixture
def synthetic_idx(tmp_path):
    images, labels = np.full((40, 3, 2), 51, np.uint8), np.arange(40, dtype=np.uint8) % 2
    for name, array in zip(idx.FILES, [images, labels] * 2, strict=True):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(header + array.tobytes()))
    return tmp_path


def test_an_idx_folder(synthetic_idx):
    assert torch.equal(devsim.data.load("mnist", synthetic_idx).test.x, torch.full((40, 1, 3, 2), 0.2))
    path = synthetic_idx / f"{idx.FILES[0]}.gz"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(devsim.DevsimError, match="not a whole IDX file"):
        devsim.data.load("mnist", synthetic_idx)


@pytest.fixture
def served(synthetic_idx, monkeypatch):
    """The synthetic files on the loopback address: (their source, the paths asked for so far)."""
    monkeypatch.setenv("DEVSIM_CACHE", str(synthetic_idx / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=synthetic_idx)

        def log_request(self, *_):
            asked.append(self.path)

    sums = tuple(hashlib.md5(path.read_bytes()).hexdigest() for path in idx.files_in(synthetic_idx))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield idx.Source("synthetic", "synthetic", f"http://127.0.0.1:{server.server_port}/", sums), asked
        server.shutdown()


def test_only_what_is_missing_or_damaged_is_downloaded(served, tmp_path, capfd):
    source, asked = served
    paths = idx.fetch(source)
    assert paths == [tmp_path / "cache" / "data" / "synthetic" / f"{name}.gz" for name in idx.FILES]
    assert idx.fetch(source) == paths and len(asked) == 4
    paths[0].write_bytes(b"damaged")
    assert idx.read(idx.fetch(source)[0]).shape == (40, 3, 2) and asked[4:] == [f"/{paths[0].name}"]
    assert capfd.readouterr().out == ""  # which --json needs for itself


def test_a_failed_download_says_why_and_leaves_nothing(served, tmp_path):
    source, _ = served
    with pytest.raises(devsim.DevsimError, match=f"expected.*{'0' * 32}.*got {source.md5[0]}.*Try again"):
        idx.fetch(dataclasses.replace(source, md5=("0" * 32,) * 4))
    with pytest.raises(devsim.DevsimError, match="moved/train.*the download failed.*404.*Try again"):
        idx.fetch(dataclasses.replace(source, url=source.url + "moved/"))
    assert not list(tmp_path.glob("cache/data/synthetic/*"))


def test_an_npz_file(tmp_path):
    x, y = np.random.default_rng(0).random((60, 5)), np.tile([3, 7], 30)
    np.savez(path := tmp_path / "mine.npz", X=x, y=y)
    loaded = devsim.data.load(path)
    assert (loaded.classes, len(loaded.train), len(loaded.test), loaded.test.y.max()) == (2, 40, 12, 1)
    x[17, 2] = np.nan
    for arrays, message in [
        ({"x": x, "y": y}, r"samples \[17\]"),
        ({"x": x, "y": y[1:]}, "one class number for each"),
        ({"x": x.astype(object), "y": y}, "plain arrays"),
        ({"images": x}, "Save arrays 'x' and 'y'"),
    ]:
        np.savez(path, **arrays)
        with pytest.raises(devsim.DevsimError, match=message):
            devsim.data.load(path)
