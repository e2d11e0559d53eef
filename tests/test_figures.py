"""The pages give the figures of the benchmarks' last run, and no others."""

import re
import shutil

import pytest
from benchmarks import record

# Settings and the sources' own figures, which no run measures.
GIVEN = {"95%", "90%", "70%", "25%", "17%", "0.01", "0.5", "0.1", "77.3", "16.7", "3.11", "3.14", "6.1", "4.0", "1.0"}


def disagreements():
    measured, text = record.measured(), "\n".join(page.read_text("utf-8") for page in record.PAGES)
    found = [name for name, passage in record.readme(measured).items() if measured[name] != passage]
    for name, passage in measured.items():
        text, count = record.pattern(passage).subn("", text)
        found += [name] * (count != 1)
    return found + sorted(set(re.findall(r"\d+(?:\.\d+)?[%×]|\d+\.\d+", text)) - GIVEN)


@pytest.fixture
def copies(tmp_path, monkeypatch):
    def copy(path):
        return tmp_path / shutil.copy(path, tmp_path)

    monkeypatch.setattr(record, "RECORD", copy(record.RECORD))
    monkeypatch.setattr(record, "PAGES", list(map(copy, record.PAGES)))
    return record.PAGES


def headline():
    return record.figures(record.measured()["headline"])["EmoDB, held-out speakers"]["emonb"]


def test_the_pages_agree_with_the_last_run():
    assert disagreements() == []


def test_a_figure_that_is_edited_or_added_by_hand_is_found(copies):
    readme = copies[0]
    readme.write_text(readme.read_text("utf-8").replace(headline(), "99.9") + "It is 12× faster.", "utf-8")
    assert {"readme table", "99.9", "12×"} <= set(disagreements())


def test_a_new_run_reaches_the_results_and_the_readme(copies):
    record.publish("headline", record.measured()["headline"].replace(headline(), "12.3", 1))
    assert disagreements() == [] and ["| 12.3 " in page.read_text("utf-8") for page in copies] == [True, True, False]


def test_cells_are_spelt_for_readers():
    cells = 0.1234, "-2.2", "+0.0", "-0.04", "41.1 (-0)", "`acoustic -p x`", "CREMA-D"
    assert list(map(record.spell, cells)) == ["12.3", "−2.2", "0.0", "−0.04", "41.1 (0)", "`acoustic -p x`", "CREMA-D"]
