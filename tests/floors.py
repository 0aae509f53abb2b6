"""Print the lowest version of each package that pyproject.toml allows, as constraints for pip.

A package that constraints.txt pins is left to that file. `make test-floors` runs this before anything is installed.
"""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def floors(project: dict, pinned: set[str]) -> list[str]:
    extras = project["optional-dependencies"].values()
    requirements = [*project["dependencies"], *(line for extra in extras for line in extra)]
    bounds = [re.match(r"([\w.-]+)[^;]*>=\s*([\w.]+)", line) for line in requirements]
    return [f"{bound[1]}=={bound[2]}" for bound in bounds if bound and bound[1] not in pinned]


if __name__ == "__main__":
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pinned = re.findall(r"^([\w.-]+)==", (ROOT / "constraints.txt").read_text(encoding="utf-8"), re.MULTILINE)
    print(*floors(project, set(pinned)), sep="\n")
