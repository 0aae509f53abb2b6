"""What is generated for the manual is current, complete and small. `make docs` checks the site's links."""

import re

import pytest
import yaml
from PIL import Image

import devsim
from manual import DOCS, ROOT, gallery, pictures

PICTURES = sorted(path for path in pictures.IMAGES.rglob("*") if path.is_file())


def test_the_gallery_is_current():
    written = {
        path.relative_to(DOCS).as_posix(): path.read_text("utf-8") for path in DOCS.glob("gallery/*.md")
    }
    written["gallery.md"] = (DOCS / "gallery.md").read_text("utf-8")
    assert written == gallery.pages(), "run `make pictures PAGES=gallery`"


@pytest.mark.parametrize("path", sorted(ROOT.glob("device_profiles/*.yaml")), ids=lambda path: path.stem)
def test_an_entry_has_what_its_file_states(path):
    stated = yaml.load(path.read_text("utf-8"), yaml.BaseLoader)
    sections = [text for page in DOCS.glob("gallery/*.md") for text in page.read_text("utf-8").split("\n## ")]
    [entry] = [text for text in sections if text.startswith(f"{path.stem}\n")]
    model = stated.get("model", {})
    if isinstance(model, str):
        model = yaml.load((path.parent / "models" / f"{model}.yaml").read_text("utf-8"), yaml.BaseLoader)
    assert stated["source"] in entry
    assert all(f"\n{equation}\n" in entry for equation in model.get("equations", ()))
    assert all(f"\n| `{name}` |" in entry for name in stated.get("parameters", ()))
    assert len(re.findall(r"!\[.*\.png\)", entry)) == 2


def test_every_picture_is_small_and_shown():
    shown = {
        (page.parent / link).resolve()
        for page in (ROOT / "README.md", *DOCS.rglob("*.md"))
        for link in re.findall(r"!\[[^]]+\]\(([^)]+)\)", page.read_text("utf-8"))
    }
    assert set(PICTURES) == shown
    assert [path.name for path in PICTURES if path.stat().st_size > 60_000] == []


def test_a_picture_is_the_same_each_time_and_on_white(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "IMAGES", tmp_path)
    first, second = (pictures.save(devsim.plot("vo2_switch", width="89mm"), name) for name in "ab")
    assert first.read_bytes() == second.read_bytes()
    assert Image.open(first).convert("RGB").getpixel((0, 0)) == (255, 255, 255)


def test_the_front_page_leads_to_every_page():
    linked = set(re.findall(r"\]\(([\w-]+\.md)", (DOCS / "index.md").read_text("utf-8")))
    assert linked == {page.name for page in DOCS.glob("*.md")} - {"index.md"}


@pytest.mark.long
def test_the_site_documents_every_public_name(python, tmp_path):
    pytest.importorskip("mkdocs")
    python("-m", "mkdocs", "build", "--config-file", str(ROOT / "mkdocs.yml"), "--site-dir", str(tmp_path))
    pages = {path.stem: path.read_text("utf-8") for path in tmp_path.glob("api/**/*.html")}
    for name in devsim.__all__:
        opening = re.search(r"[A-Za-z]+( [a-z]+)+", getattr(devsim, name).__doc__)[0]
        assert opening in pages[name].partition("<article")[2], name
    assert "The random seed of that noise" in pages["simulate"]  # which only its signature holds
    assert "<mfrac>" in (tmp_path / "gallery" / "neurons.html").read_text("utf-8")
    for path in tmp_path.rglob("*.html"):
        assert not re.search(r'<(script|link|img)[^>]*(src|href)="(https?:)?//', path.read_text("utf-8")), (
            path
        )
