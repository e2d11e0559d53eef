import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from test_sweep import wait_for

import emonb
from emonb import corpora
from emonb.corpora import answers, matching
from emonb.labelling import Labelling
from emonb.notebook.widget import Labeller
from emonb.systems.acoustic import Acoustic


@pytest.fixture
def manifest(own_rows, write_manifest, seeded):
    return write_manifest([row | {"emotion": "", "note": "=keep, me"} for row in own_rows])


def saved_answers(manifest):
    corpus = corpora.read(manifest, "emotion")
    return list(matching.Matcher(manifest, corpus.clips).standing("emotion").values())


def labels_by_name(manifest):
    corpus = emonb.load(manifest)
    return {clip.path.name: corpus.classes[c] for clip, c in zip(corpus.clips, corpus.crisp) if c >= 0}


def truth(labelling):
    return labelling.corpus.clips[labelling.row].file.removesuffix(".wav").split("_")[-1]


def test_answers_outlive_the_process_and_leave_the_manifest_alone(manifest):
    before, labelling = manifest.read_bytes(), Labelling(manifest, ["Anger", "sadness"])
    rows = []
    for labels in (["anger"], [], ["anger", "sadness"], ["sadness"]):
        rows.append(labelling.row)
        labelling.answer(labels)
    with open(answers.path_for(manifest), "ab") as stream:
        stream.write(b'{"format": 1, "fi')  # Killed in the middle of a line.
    again = Labelling(manifest)
    assert again.progress() == (3, 36) and again.row not in rows and not again.undo()
    assert labelling.undo() and labelling.row == rows[3] and labelling.progress() == (2, 36)
    assert emonb.load(manifest).labels[rows].tolist() == [[1, 0], [0, 0], [0.5, 0.5], [0, 0]]
    assert manifest.read_bytes() == before


def test_raters_become_votes(manifest, run, tmp_path):
    first = Labelling(manifest, ["anger", "sadness"], rater="a")
    row = first.row
    first.answer(["anger"])
    second = Labelling(manifest, ["sadness"], rater="b", review=True)
    assert second.row == row
    second.answer(["anger", "sadness"])
    (tmp_path / "merged.csv").write_text(run("export", manifest)[1])
    merged = emonb.load(tmp_path / "merged.csv")
    assert merged.labels[row].tolist() == [0.75, 0.25] and merged.clips[row].columns["note"] == "=keep, me"


def test_export_keeps_who_voted_and_how_many(manifest, run, tmp_path):
    file = emonb.load(manifest).clips[0].file
    for rater, label in zip("abc", ["anger", "anger", "sadness"]):
        answers.append(manifest, answers.Answer(file, None, None, "emotion", rater, [label], was=""))
    assert run("export", manifest, "-o", tmp_path / "merged.csv")[0] == 0
    votes = {"a": {"anger": 1}, "b": {"anger": 1}, "c": {"sadness": 1}}
    assert emonb.load(tmp_path / "merged.csv").clips[0].votes == votes  # Though the answers lie beside it too.
    answers.path_for(manifest).unlink()
    clip = emonb.load(tmp_path / "merged.csv").clips[0]
    assert clip.votes == votes and (clip.columns["emotion_votes"], clip.columns["emotion_by:c"]) == ("3", "sadness")
    (tmp_path / "merged.csv").write_text((tmp_path / "merged.csv").read_text().replace(",anger,", ",sadness,", 1))
    assert emonb.load(tmp_path / "merged.csv").labels[0].tolist() == [0, 1]


def test_two_sittings_see_each_other_and_never_erase_a_label(manifest):
    first, second = (Labelling(manifest, ["anger", "sadness"]) for _ in range(2))
    assert first.row != second.row
    row = second.row = first.row  # As if the second had been left open for an hour.
    first.answer(["anger"])
    second.answer([])
    assert second.undo() and not second.undo() and emonb.load(manifest).crisp[row] == 0
    second.answer(["sadness"])
    assert emonb.load(manifest).classes == ("sadness",) and second.undo() and emonb.load(manifest).classes == ("anger",)
    second.answer([])
    heard = [row]
    for sitting in [first, second] * 8:
        heard.append(sitting.row)
        sitting.answer(["anger"])
    assert len(set(heard)) == 17 and second.progress() == (17, 36)


def test_skipped_clips_come_back_once_and_a_review_ends(own_rows, write_manifest):
    manifest = write_manifest([row | {"emotion": row["emotion"] * (i < 2)} for i, row in enumerate(own_rows[:5])])
    labelling, stages, rows = Labelling(manifest, rater="Bo", review=True), [], []
    for labels in (["anger"], ["anger"], [], ["anger"], ["anger"], []):
        stages.append(labelling.stage())
        rows.append(labelling.row)
        labelling.answer(labels)
    assert stages[1] == "Rater: bo. Review: 1 of 2 clips done." and "The review is over" in stages[2]
    assert rows[5] == rows[2] and "You skipped" in stages[5] and labelling.row is None


@pytest.mark.parametrize("old_format", [False, True])
def test_answers_follow_the_audio(old_format, own_rows, write_manifest, run, tmp_path):
    (tmp_path / "audio").mkdir()
    for row in own_rows[:6]:
        (tmp_path / row["file"]).rename(tmp_path / "audio" / row["file"])
    manifest = write_manifest([{"file": "audio/" + row["file"], "emotion": ""} for row in own_rows[:6]])
    labelling = Labelling(manifest, ["anger", "sadness"])
    for _ in range(4):
        labelling.answer([truth(labelling)])
    if old_format:
        lines = [json.loads(line) | {"format": 1} for line in answers.path_for(manifest).read_text().splitlines()]
        answers.path_for(manifest).write_text(
            "".join(json.dumps(dict(list(each.items())[:8])) + "\n" for each in lines)
        )
    before, renamed = labels_by_name(manifest), manifest.rename(tmp_path / "study.csv")
    assert len(before) == 4 and labels_by_name(renamed) == before
    (tmp_path / "audio").rename(tmp_path / "sound")
    assert "4 answers in clips.csv.answers.jsonl" in run("check", write_manifest(own_rows[6:9], "other.csv"))[1]
    renamed.write_text(renamed.read_text().replace("audio/", "./sound/"))
    assert labels_by_name(renamed) == before
    if not old_format:  # Two files swap their names.
        a, b = (tmp_path / "sound" / name for name in sorted(before, key=before.get)[::3])
        a.rename(tmp_path / "spare"), b.rename(a), (tmp_path / "spare").rename(b)
        assert labels_by_name(renamed) == before | {a.name: before[b.name], b.name: before[a.name]}


@pytest.mark.parametrize("rater", ["", "ana"])
def test_a_correction_in_the_spreadsheet_wins(rater, manifest, own_rows, write_manifest):
    labelling = Labelling(manifest, ["anger", "sadness"], rater=rater)
    row = labelling.row
    labelling.answer(["anger"])
    write_manifest([each | {"emotion": "sadness" * (i == row)} for i, each in enumerate(own_rows)])
    assert labels_by_name(manifest) == {own_rows[row]["file"]: "sadness"}


def test_a_failure_to_retrain_is_shown_and_no_class_is_dropped(manifest, monkeypatch):
    for classes, cause in ((["anger", "NA"], "'NA' would be read back"), (["Sad", "sad", "glad"], "one class")):
        with pytest.raises(emonb.EmonbError, match=cause):
            Labelling(manifest, classes)
    widget = Labeller(manifest, ["anger", "sadness"])
    monkeypatch.setattr(Acoustic, "make_head", lambda *_: 1 / 0)
    for turn, label in enumerate(["anger", "sadness", "anger"]):
        widget.labelling.retrain()
        widget._receive(None, {"turn": turn, "action": "answer", "labels": [label]}, None)
    assert "division by zero" in widget.view["problem"] and widget.view["saved"] == "Saved: anger."


def test_the_estimate_counts_only_random_clips_guessed_beforehand(manifest):
    labelling = Labelling(manifest, ["anger", "sadness"])
    while labelling.row is not None:
        labelling.answer([truth(labelling)])
        labelling.retrain()
    saved = saved_answers(manifest)
    assert [i for i, answer in enumerate(saved, 1) if answer.guess] == [5, 10, 15, 20, 25, 30, 35]
    assert "on the last 7 random clips" in labelling.accuracy() and "Little" in labelling.outlook()


def test_retraining_runs_in_the_background_and_answers_go_on_meanwhile(manifest, monkeypatch):
    labelling, entered, release = Labelling(manifest, ["anger", "sadness"]), threading.Event(), threading.Event()
    make_head = Acoustic.make_head

    def slowly(*given):
        entered.set()
        assert release.wait(60)
        return make_head(*given)

    monkeypatch.setattr(Acoustic, "make_head", slowly)
    for _ in range(10):
        labelling.answer([truth(labelling)])
    assert entered.wait(60)
    for _ in range(5):
        labelling.answer([truth(labelling)])
    release.set()
    labelling._worker.join(60)
    for _ in range(5):
        labelling.answer([truth(labelling)])
    labelling._worker.join(60)
    saved = saved_answers(manifest)
    assert len({answer.file for answer in saved}) == 20
    assert [(i, [answer.guess] == answer.labels) for i, answer in enumerate(saved, 1) if answer.guess] == [(20, True)]


def test_one_rater_has_one_vote_however_the_file_is_spelt(manifest, own_rows):
    for file, label in ((own_rows[0]["file"], "anger"), ("./" + own_rows[0]["file"], "sadness")):
        answers.append(manifest, answers.Answer(file, None, None, "emotion", "a", [label]))
    assert emonb.load(manifest).classes == ("sadness",)


@pytest.mark.parametrize("stored", ["clips.csv.answers.jsonl", "format-2.answers.jsonl"])
def test_answers_of_every_format_still_open(stored, tmp_path):
    for name in ("clips.csv", "synthetic.flac", stored):
        shutil.copy(Path(__file__).parent / "stored" / name, tmp_path)
    assert emonb.load(tmp_path / "clips.csv").labels.tolist() == [[0.75, 0.25], [0, 0], [0, 1]]
    answers.path_for(tmp_path / "clips.csv").write_text('{"format": 99}\n')
    with pytest.raises(emonb.EmonbError, match="newer emonb"):
        emonb.load(tmp_path / "clips.csv")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_in_jupyterlab(own_rows, write_manifest, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    manifest = write_manifest([{"file": row["file"], "start": 0.25, "end": 0.85} for row in own_rows[:12]])

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    lab = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--IdentityProvider.token=test"]
    lab += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    lab += ["--LabApp.extension_manager=readonly"]
    folders = {name: str(tmp_path / "jupyter") for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR")}
    command = [sys.executable, "-m", "emonb", "label", manifest, "--classes", "anger,sadness,<b>x</b>", "--", *lab]
    server = subprocess.Popen(command, env=os.environ | folders, stderr=subprocess.DEVNULL)

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(listening)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(f"http://127.0.0.1:{port}/lab/tree/label.ipynb?token=test")
            page.get_by_text("Python 3 (ipykernel) | Idle").wait_for(timeout=90_000)
            page.get_by_role("menuitem", name="Run", exact=True).click()
            page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
            box = page.locator(".emonb-labeller")
            expect(box).to_have_attribute("data-turn", "0", timeout=120_000)

            def listen_until(turn):
                expect(box).to_have_attribute("data-turn", str(turn))
                page.wait_for_timeout(450)

            listen_until(0)
            for key in "r2":  # Nothing has been clicked yet.
                page.keyboard.press(key)
            listen_until(1)
            box.get_by_role("button", name="<b>x</b> (3)").dblclick(delay=90)
            listen_until(2)
            box.locator("audio").click(position={"x": 20, "y": 15})
            for key in "T12":
                page.keyboard.press(key, delay=60)
            listen_until(3)
            for key in "s1":  # The second comes before the next clip can have been heard.
                page.keyboard.press(key, delay=60)
            listen_until(4)
            page.keyboard.press("1")
            listen_until(5)
            expect(box).to_contain_text("Saved: anger.")
            page.keyboard.press("u")
            listen_until(6)
            expect(box).to_contain_text("3 of 12 clips labelled")
            page.keyboard.press("c")
            page.wait_for_function("document.querySelector('.emonb-labeller audio').currentTime > 0.7")
            page.screenshot(path=tmp_path / "widget.png")
            for kernel in psutil.Process(server.pid).children():
                kernel.kill()
            page.keyboard.press("1")
            expect(box).to_contain_text("Not saved", timeout=10_000)
            expect(box.locator("[aria-pressed=true]")).to_have_count(0)
    finally:
        server.kill()
        server.wait()
    saved = [answer.labels for answer in saved_answers(manifest)]
    assert saved == [["sadness"], ["<b>x</b>"], ["anger", "sadness"], []]
