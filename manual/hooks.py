"""What the site adds to the plain files in docs/: API pages, typeset equations, and the files that pages link to."""

from __future__ import annotations

import posixpath
import re
import sys
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files, InclusionLevel

sys.path.insert(0, str(Path(__file__).parents[1]))  # MkDocs loads this file by its path

from devsim.report.equations import equation_lines
from manual import ROOT, api, gallery

_API = "api.md"
_LINK = re.compile(r"(?<=\]\()\.\./[^)#\s]*")
_EQUATIONS = re.compile(r"<!-- equations of (\w+ \w+) -->\n```text\n.*?```", re.S)


def on_config(config: Any) -> None:
    """Put the API pages under their index in the navigation."""
    pages = [{name.removeprefix("devsim."): api.path_of(name)} for name in api.public_objects()]

    def expanded(entry: Any) -> Any:
        if isinstance(entry, dict):
            return {title: expanded(target) for title, target in entry.items()}
        if isinstance(entry, list):
            return [expanded(each) for each in entry]
        return [{"All names": _API}, *pages] if entry == _API else entry

    config.nav = expanded(config.nav)


def on_files(files: Files, config: Any) -> Files:
    outside = {
        target
        for page in files.documentation_pages()
        for link in _LINK.findall(page.content_string)
        if (target := _outside(page.src_uri, link))
    }
    for target in sorted(outside - {"README.md"}):
        listing = _listing(target)
        files.append(
            File.generated(config, _page_for(target), content=listing, inclusion=InclusionLevel.NOT_IN_NAV)
        )
    for path, text in api.pages().items():
        files.append(File.generated(config, path, content=text))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    here = page.file.src_uri

    def relinked(link: re.Match[str]) -> str:
        target = _outside(here, link[0])
        return posixpath.relpath(_page_for(target), posixpath.dirname(here) or ".") if target else link[0]

    def typeset(block: re.Match[str]) -> str:
        lines = "".join(f"<div>{line}</div>" for line in equation_lines(gallery.model_named(block[1])))
        return f'<div class="equations">{lines}</div>'

    markdown = _EQUATIONS.sub(typeset, _LINK.sub(relinked, markdown))
    return f"{markdown}\n\n{api.index()}" if here == _API else markdown


def _outside(page: str, link: str) -> str | None:
    """Return the path in the checkout of a link that leaves docs/. A broken one is left for MkDocs to report."""
    target = posixpath.normpath(posixpath.join("docs", posixpath.dirname(page), link))
    return target if not target.startswith(("docs/", "..")) and (ROOT / target).exists() else None


def _page_for(target: str) -> str:
    return "index.md" if target == "README.md" else f"files/{target.removesuffix('.md')}.md"


def _listing(target: str) -> str:
    """Return a page that shows a file, or the YAML files of a folder."""
    path = ROOT / target
    if path.suffix == ".md":
        return path.read_text("utf-8")
    blocks = ["---\nsearch: {exclude: true}\n---", f"# {target}"]
    for file in sorted(path.glob("*.yaml")) if path.is_dir() else [path]:
        blocks += [f"## {file.name}"] * path.is_dir()
        blocks.append(f"```{file.suffix.lstrip('.')}\n{file.read_text('utf-8')}```")
    return "\n\n".join(blocks)
