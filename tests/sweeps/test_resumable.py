import json
import tempfile
import warnings
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import devsim
from devsim.runs.folder import RunFolder
from devsim.sweeps.parts import Parts
from devsim.sweeps.resumable import in_threads, in_turn, resumable_map

FATES = ("kept", "unfinished", "changed", "cut short", "no checksum", "zeroed checksum")


class Squares(Parts):
    def files(self, job):
        return [f"{job}.json"]

    def write(self, job, result):
        self.folder.write_json(f"{job}.json", result)

    def read(self, job):
        return self.folder.read_json(f"{job}.json")


def square(job):
    return job * job


@given(st.lists(st.sampled_from(FATES), max_size=6), st.booleans(), st.booleans())
def test_just_the_missing_and_the_damaged_are_done_again(fates, threads, has_checksums):
    execute = partial(in_threads, square, threads=2, interrupt=list) if threads else partial(in_turn, square)
    with tempfile.TemporaryDirectory() as root, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        parts, jobs = Squares(RunFolder(root, has_checksums)), range(len(fates))
        list(resumable_map(execute, jobs, parts))
        for job, fate in enumerate(fates):
            file, checksum = Path(root, f"{job}.json"), Path(root, f"checksums/{job}.json.sha256")
            if fate in ("unfinished", "no checksum", "cut short"):
                checksum.unlink()
            if fate == "unfinished":
                file.unlink()
            elif fate in ("changed", "cut short"):
                file.write_text("-1" if fate == "changed" else "")
            elif fate == "zeroed checksum":
                checksum.write_bytes(bytes(70))
        trusted = {"kept"} if has_checksums else {"kept", "no checksum"}
        expected = [(job, job * job, fate not in trusted) for job, fate in enumerate(fates)]
        assert sorted(resumable_map(execute, jobs, parts)) == expected
        assert not any(fresh for *_, fresh in resumable_map(execute, jobs, parts))
        assert len(warned) == bool(set(fates) - trusted - {"unfinished"})


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({"scale": [1e-12 * (1 + 1e-10)]}, True),
        ({"scale": [1e-12 * (1 + 1e-8)]}, False),
        ({"scale": [1e-12, 1e-12]}, False),
        ({"seed": 2_000_000_001}, False),
    ],
)
def test_a_folder_reopens_although_last_digits_differ(tmp_path, change, same):
    record = {"name": "x", "profile": {}, "inputs": {}, "settings": {"scale": [1e-12], "seed": 2_000_000_000}}
    RunFolder.begin(json.loads(json.dumps(record)), tmp_path)
    record["settings"] |= change
    if same:
        assert RunFolder.reopen(record, tmp_path).path == tmp_path
    else:
        with pytest.raises(devsim.DevsimError, match=f"settings.{next(iter(change))} differs"):
            RunFolder.reopen(record, tmp_path)
