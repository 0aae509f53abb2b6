"""Generated source as real files in the user's cache folder, where compilers can cache its build."""

from __future__ import annotations

import hashlib
import importlib.util
import sys
import threading
from pathlib import Path
from types import ModuleType

from devsim.files import cache_folder, write_text

_lock = threading.RLock()


def load_generated(source: str, *helpers: ModuleType) -> ModuleType:
    """Import `source`. An edit to one of the `helpers` that it calls gives it a new file."""
    digest = hashlib.sha256(source.encode())
    for helper in helpers:
        digest.update(Path(str(helper.__file__)).read_bytes())
    name = f"devsim_kernel_{digest.hexdigest()[:24]}"
    path = cache_folder() / "kernels" / f"{name}.py"
    with _lock:
        if name in sys.modules:
            return sys.modules[name]
        if not path.is_file() or path.read_bytes() != source.encode():
            write_text(path, source)
        try:
            return _run(name, path, source)
        except Exception:
            # A truncated build would fail on every later start.
            builds = list((path.parent / "__pycache__").glob(f"{name}.*"))
            if not builds:
                raise
            for build in builds:
                build.unlink(missing_ok=True)
            return _run(name, path, source)


def _run(name: str, path: Path, source: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)
    except BaseException:
        del sys.modules[name]
        raise
    return module
