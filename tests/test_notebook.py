"""The tutorial's notebook is its page, and runs from top to bottom in a real kernel."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from manual.notebook import NOTEBOOK, PAGE, notebook_text

FINDINGS = """
import json
print(json.dumps({
    "fit": [fit.ranking[0]["profile"], fit.verdict, fit.error, fit.values, fit.summary()["inherited"]],
    "regimes": sorted(set(regimes.regime)),
    "pair": pair.devices,
    "accuracy": {name: each["accuracy_matrix"][-1] for name, each in run["methods"].items()},
    "own": [own.verdict, [each["error"] for each in own.ranking]],
}))
"""


def test_the_notebook_is_made_from_the_page_and_stores_no_output():
    assert NOTEBOOK.read_text("utf-8") == notebook_text(), "run python -m manual.notebook"
    nbformat.validate(notebook := nbformat.read(NOTEBOOK, 4))
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert len(cells) == len(re.findall("```(?:python|yaml)", PAGE.read_text("utf-8")))
    assert not any(cell.outputs for cell in cells)


@pytest.mark.long
def test_the_notebook_runs_and_then_again_on_its_own_equations(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(NOTEBOOK, 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    fitting = next(k for k, cell in enumerate(cells) if '"auto"' in cell.source)
    again = [cell.source.replace('"auto"', '"mine.yaml"') for cell in cells[fitting:-2]]
    notebook.cells += (added := [nbformat.v4.new_code_cell(code) for code in (FINDINGS, *again, FINDINGS)])
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()

    shown = [json.dumps(cell.outputs) for cell in cells]
    assert sum("image/" in each for each in shown) == PAGE.read_text("utf-8").count("![")
    assert sum("widget-view" in each for each in shown) == 1
    assert not any("Warning" in each for each in shown[:-1]) and "The fit is poor" in shown[-1]

    # What the text says of the results.
    built_in, own = (json.loads(cell.outputs[0].text) for cell in (added[0], added[-1]))
    name, verdict, error, values, inherited = built_in["fit"]
    assert (name, verdict, inherited) == ("selector", "good", ["tau"]) and error < 0.011
    assert [values[key] for key in ("I_0", "V_th", "R_on")] == pytest.approx([5e-6, 2.21, 400], rel=0.02)
    verdict, (mine, ideal) = built_in["own"]
    assert own["fit"][0] == "mine" and verdict == "poor" and mine < ideal / 5
    for found in (built_in, own):
        assert found["regimes"] == ["latched", "oscillating", "silent"]
        assert [each["frequency"] for each in found["pair"].values()] == pytest.approx([146e3] * 2, rel=0.02)
        assert found["pair"]["X2"]["phase"] == pytest.approx(0.6, abs=0.05)
        none, ewc = found["accuracy"].values()
        assert min(ewc) > 0.6 and ewc[0] > none[0] + 0.15
