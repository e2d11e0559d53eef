"""Audio and manifests as people have them."""

import csv
import datetime
import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import av
import numpy as np
import openpyxl
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

import emonb
from emonb import EmonbError, audio
from emonb._runtime import files
from emonb.corpora import public, table

CLEAN = "file,start,end,emotion,speaker\nsub/é, a.wav,0.5,1.25,colère,03\nb.wav,,,,03\nc.wav,0,2,joy,10\n".replace(
    "sub/é, a.wav", '"sub/é, a.wav"'
)


def encode(path, x, container, codec, rate=48000):
    with av.open(str(path), "w", format=container) as out:
        stream = out.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(resample_poly(x, rate, 16000).astype("f4")[None], "flt", "mono")
        frame.sample_rate = rate
        out.mux(stream.encode(frame) + stream.encode(None))


FORMS = {
    "8 bit.wav": lambda p, x: soundfile.write(p, x, 16000, "PCM_U8"),
    "24 bit, 44 kHz.wav": lambda p, x: soundfile.write(p, resample_poly(x, 441, 160), 44100, "PCM_24"),
    "flöat.wav": lambda p, x: soundfile.write(p, x, 16000, "DOUBLE"),
    "a.flac": lambda p, x: soundfile.write(p, x, 16000),
    "a.mp3": lambda p, x: soundfile.write(p, x, 16000),
    "a.ogg": lambda p, x: soundfile.write(p, x, 16000),
    "a.aiff": lambda p, x: soundfile.write(p, x, 16000),
    "a.opus": lambda p, x: encode(p, x, "ogg", "libopus"),
    "a.m4a": lambda p, x: encode(p, x, "mp4", "aac"),
    "a.webm": lambda p, x: encode(p, x, "webm", "libopus"),
    "really m4a.wav": lambda p, x: encode(p, x, "mp4", "aac"),
    "really wav.mp3": lambda p, x: soundfile.write(p, x, 16000, format="WAV"),
    "dead.wav": lambda p, x: soundfile.write(p, np.column_stack([0 * x, x]), 16000),
    "inverted.wav": lambda p, x: soundfile.write(p, np.column_stack([x, -x]), 16000),
    "quiet.wav": lambda p, x: soundfile.write(p, x / 10, 16000),
    "offset.wav": lambda p, x: soundfile.write(p, x + 0.15, 16000),
    "padded.wav": lambda p, x: soundfile.write(p, np.pad(x + 0.05, 50000), 16000),
}


@pytest.mark.parametrize("name", FORMS)
def test_any_form_of_a_clip_gets_its_emotion(demo, model_file, tmp_path, name):
    source = demo.clips[5].path  # Its speaker is new to the model.
    FORMS[name](tmp_path / name, audio.read(source))
    original, changed = emonb.Model.load(model_file).predict([source, tmp_path / name])
    assert changed.emotion == original.emotion == "sadness"
    lengths = [len(audio.prepare(audio.read(path))) for path in (source, tmp_path / name)]
    assert name == "8 bit.wav" or lengths[0] == pytest.approx(lengths[1], rel=0.05)


def test_decoding_equals_libsndfile_and_excerpts_are_exact(demo):
    expected = soundfile.read(demo.clips[0].path, dtype="float32")[0]
    spans = [(0, 10), (5, 9000), (8500, 8600), (15000, 10**6), (10**6, 10**6 + 5)]
    for (start, stop), found in zip(spans, audio.excerpts(demo.clips[0].path, spans), strict=True):
        np.testing.assert_array_equal(found[0], expected[start:stop])


@pytest.fixture
def bad_files(tmp_path):
    soundfile.write(tmp_path / "zeros.wav", np.zeros(16000), 16000)
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0.1, 1e-3, 16000), 16000)
    soundfile.write(tmp_path / "blip.wav", np.pad(np.sin(np.arange(300)), 8000), 16000)
    soundfile.write(tmp_path / "nan.wav", np.append(np.sin(np.arange(9000)), np.nan), 16000, "FLOAT")
    (tmp_path / "none.wav").touch()
    (tmp_path / "text.wav").write_text("not audio at all\n" * 50)
    (tmp_path / "lfs.wav").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    causes = ["silent", "silent", "too short", "NaN", "empty", "unreadable", "Git LFS", "missing"]
    return dict(
        zip([f"{name}.wav" for name in ("zeros", "hiss", "blip", "nan", "none", "text", "lfs", "gone")], causes)
    )


def test_bad_audio_never_gets_an_emotion(bad_files, demo, model_file, run, tmp_path):
    status, out, err = run("predict", model_file, *(tmp_path / name for name in bad_files), demo.clips[0].path)
    assert status == 1 and [row["file"] for row in csv.DictReader(io.StringIO(out))] == [str(demo.clips[0].path)]
    for (name, cause), line in zip(bad_files.items(), err.splitlines(), strict=True):
        assert name in line and cause in line.split(name)[1]


def test_training_leaves_bad_audio_out_and_check_names_it(bad_files, own_rows, write_manifest, run, tmp_path):
    x = audio.read(tmp_path / own_rows[0]["file"])
    soundfile.write(tmp_path / "hot.wav", np.clip(resample_poly(x[::-1], 3, 1) * 5, -1, 1), 48000)
    soundfile.write(tmp_path / "copy.flac", x, 16000)
    manifest = write_manifest(
        own_rows + [{"file": name, "emotion": "angre"} for name in [*bad_files, "hot.wav", "copy.flac"]]
    )
    status, _, err = run("train", manifest, "-o", tmp_path / "model")
    assert status == 0 and err.count("Left out") == 8 and "zeros.wav (row 38): silent" in err
    status, out, _ = run("check", manifest)
    assert status == 1 and out.count("problem:") == 8 and out.count("clipped") == out.count("duplicates") == 1
    assert "'anger' and 'angre'" in out and "mixed sampling rates" in out and "sadness 18" in out


def test_tags_in_another_encoding_do_not_matter(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 16000, 1) as file:
        file.title = "cafe"
        file.write(np.zeros(4000))
    (tmp_path / "a.wav").write_bytes((tmp_path / "a.wav").read_bytes().replace(b"cafe", b"caf\xe9"))
    assert len(audio.read(tmp_path / "a.wav")) == 4000


def test_a_playlist_does_not_open_other_files(demo, tmp_path):
    (tmp_path / "other.wav").write_bytes(demo.clips[0].path.read_bytes())
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(audio.BadAudio):
        audio.read(tmp_path / "list.wav")


def test_overlong_clips_and_times_in_milliseconds_are_refused(own_rows, write_manifest):
    rows = [{"file": own_rows[0]["file"], "start": a, "end": b} for a, b in [(0, 1), (0, 700), (200, 450), (0.5, 0.56)]]
    corpus, _ = emonb.extract(emonb.load(write_manifest(rows)), ["f0"])
    assert len(corpus) == 2 and "longer than 600 s" in corpus.left_out[0] and "in seconds" in corpus.left_out[1]


SAVED = {
    "semicolons": b"file;start;end;emotion;speaker\n"
    + "sub/é, a.wav;0,5;1,25;colère;03\nb.wav;;;;03\nc.wav;0;2;joy;10\n".encode(),
    "tabs": CLEAN.replace(",,,,03", ",,,NA,3").replace(",", "\t").replace("é\t", "é,").encode("utf-16"),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").replace("sub/", "sub\\").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "case": CLEAN.replace("file,start", " File , START").replace("colère", " COLÈRE ").replace("joy", "Joy").encode(),
    "title": ("My study, day 1\n\n" + CLEAN.replace("\nb.wav", "\n,,,,\n\nb.wav") + ",,,,\n").encode(),
    "other names": CLEAN.replace("file,start,end,emotion", "Audio Path,Start Time (s),stop,Label").encode(),
    "a title like a header": ("Recording, day 1\n" + CLEAN.replace("file,", "filename,")).encode(),
    "clock": CLEAN.replace("0.5,1.25", "0:00.5,0 days 00:00:01.25").replace("0,2,", "00:00:00,2 s,").encode(),
    "duration": CLEAN.replace("start,end", "offset,duration").replace("1.25", "0.75").encode(),
    "onset and offset": CLEAN.replace("start,end", "onset_ms,offset_ms")
    .replace("0.5,1.25", "500,1250")
    .replace("0,2,", "0,2000,")
    .encode(),
    "excel": ("sep=,\n" + CLEAN.replace(",03", ",3.0").replace("\n", ",,\n")).encode(),
}


def essence(corpus):
    return [(c.path, c.start, c.end, c.speaker) for c in corpus.clips], corpus.classes, corpus.labels.tolist()


@pytest.mark.parametrize("name", SAVED)
def test_manifests_as_people_save_them(tmp_path, name):
    (tmp_path / "saved.csv").write_bytes(SAVED[name])
    clips = [
        (tmp_path / "sub/é, a.wav", 0.5, 1.25, "3"),
        (tmp_path / "b.wav", None, None, "3"),
        (tmp_path / "c.wav", 0, 2, "10"),
    ]
    assert essence(emonb.load(tmp_path / "saved.csv")) == (clips, ("colère", "joy"), [[1, 0], [0, 0], [0, 1]])


def test_a_workbook_gives_the_same_as_its_csv(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet("Clips")
    rows = [["Pilot"], [], ["Filename", "Start", "End", "Label", "Speaker"], ["sub/é, a.wav", 0.5, 1.25, "Colère", 3]]
    rows += [
        ["b.wav", None, None, None, "03"],
        [],
        ["c.wav", datetime.time(0), datetime.timedelta(seconds=2), "joy", 10.0],
    ]
    for row in rows:
        sheet.append(row)
    book.save(tmp_path / "m.xlsx")
    (tmp_path / "m.csv").write_text(CLEAN)
    assert essence(emonb.load(tmp_path / "m.xlsx")) == essence(emonb.load(tmp_path / "m.csv"))
    assert [clip.row for clip in emonb.load(tmp_path / "m.xlsx").clips] == [4, 5, 7]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "m.xlsx")
    with pytest.raises(EmonbError, match="both the sheets"):
        emonb.load(tmp_path / "m.xlsx")


def test_columns_that_are_no_times_or_channels_are_carried_along(tmp_path):
    (tmp_path / "m.csv").write_text("file,duration,time,age,channel\na.wav,2.5,14:30,31,phone\nb.wav,3,9:05,40,skype\n")
    assert [(c.start, c.end, c.channel) for c in emonb.load(tmp_path / "m.csv").clips] == [(None, None, None)] * 2


def test_capitals_do_not_split_a_class_in_any_language(tmp_path):
    labels = ["kızgın", "KIZGIN", "İyi", "iyi", "spaß", "SPASS"]
    (tmp_path / "m.csv").write_text("file,emotion\n" + "".join(f"{i}.wav,{c}\n" for i, c in enumerate(labels)), "utf-8")
    corpus = emonb.load(tmp_path / "m.csv")
    assert corpus.classes == ("iyi", "kızgın", "spaß") and corpus.crisp.tolist() == [1, 1, 0, 0, 2, 2]


@pytest.mark.parametrize(
    "text",
    [
        "file,emotion:Anger,emotion: fear\na.wav,3,1\nb.wav,,\n",
        "file;emotion:anger;emotion:fear\na.wav;0,75;25%\nb.wav;0;0\n",
        "file,rater,emotion\na.wav,p,anger\na.wav,q,fear\nb.wav,p,\n./a.wav,r,anger\na.wav,s,anger\na.wav,s,anger\n",
    ],
)
def test_fuzzy_labels(tmp_path, text):
    (tmp_path / "m.csv").write_text(text)
    assert essence(emonb.load(tmp_path / "m.csv"))[1:] == (("anger", "fear"), [[0.75, 0.25], [0, 0]])


@pytest.mark.parametrize(
    "text, message",
    [
        ("datei,emotion\na.wav,x\n", "no column named `file`"),
        ("file,emotion\n", "no rows"),
        ("file,emotion\n\na, b.wav,x\n", "row 3: more cells"),
        ('file,emotion\na.wav,"x\nb.wav,y\n', "row 2: a quotation mark"),
        ("file,Emotion,emotion\na.wav,x,y\n", "two columns"),
        ("file,emotion\n,x\n", "row 2: the `file` cell is empty"),
        ("file,start,end\na.wav,2,1\n", "row 2: a segment"),
        ("file,start,end\na.wav,soon,2\n", "row 2: start is 'soon'"),
        ("file,start_sample,end_sample\na.wav,0,16000\n", "'start_sample' may hold times"),
        ("file,anfang,ende\na.wav,0,2\na.wav,2,5\n", "'anfang' may hold times"),
        ("file,start,ende\na.wav,0,2\na.wav,2,5\n", "'ende' may hold times"),
        ("file,begin,onset,end\na.wav,0,1,2\n", "both 'begin' and 'onset'"),
        ("file,channel\na.wav,left\na.wav,middle\n", "row 3: channel is 'middle'"),
        ('file,start,end\na.wav,999.5,"1,001"\n', "row 2: end '1,001' may have"),
        ("file,emotion:a,emotion:b\na.wav,-1,2\n", "cannot be negative"),
        ("file,emotion\na.wav,x\na.wav,y\n", "row 3: row 2 labels"),
        ("file,emotion\n" + "".join(f"{i}.wav,c{i}\n" for i in range(201)), "limit is 200"),
        ("file\n" + "a\n" * (table.MOST_ROWS + 1), "more than 500,000 rows"),
    ],
    ids=lambda value: value[:25],
)
def test_bad_manifests_name_the_cause(tmp_path, text, message):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(EmonbError, match=message) as caught:
        emonb.load(tmp_path / "m.csv")
    assert "m.csv" in str(caught.value)


@given(st.text("'=+-@1.a,\"", min_size=1, max_size=6))
def test_written_cells_are_no_formulas_and_read_back(text):
    stream = io.StringIO()
    files.write_csv(stream, ["a"], [[text]])
    cell = list(csv.reader(io.StringIO(stream.getvalue())))[1][0]
    assert files.unguard(cell) == text
    assert cell[0] not in "=+-@" or set(cell[1:]) <= set("1.")


def test_manifest_command(own_rows, run, tmp_path):
    (tmp_path / own_rows[0]["file"]).rename(tmp_path / "=odd.wav")
    status, _, err = run("manifest", tmp_path, "--pattern", "{speaker}_*_{emotion}", "-o", tmp_path / "m.csv")
    corpus = emonb.load(tmp_path / "m.csv")
    assert status == 0 and "=odd.wav does not fit" in err and all(clip.path.exists() for clip in corpus.clips)
    assert corpus.classes == ("anger", "sadness") and corpus.labelled.sum() == 35 and len(set(corpus.speakers)) == 4
    assert run("manifest", tmp_path, "-o", tmp_path / "m.csv")[0] == 1
    assert ",s1,5," in run("manifest", tmp_path, "--pattern", "{speaker:2}_{take:1}*")[1]


def test_a_listing_follows_links_takes_video_and_counts_the_rest(demo, run, tmp_path):
    for name in ("top/a.MOV", "top/b.mkv", "top/c.xyz", "elsewhere/d.avi"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "top/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "top/circle").symlink_to(tmp_path / "top")
    _, out, err = run("manifest", tmp_path / "top")
    assert [line.split("top/")[1] for line in out.splitlines()[1:]] == ["a.MOV,", "b.mkv,", "link/d.avi,"]
    assert "1 with .xyz" in err


class LikeZenodo(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.send_error(403) if "python-requests" in self.headers["User-Agent"] else super().do_GET()


@pytest.fixture
def mirror(tmp_path, demo, monkeypatch):
    """A small RAVDESS, served on loopback."""
    with zipfile.ZipFile(tmp_path / "r.zip", "w") as archive:
        for name in ("Actor_01/03-01-06-01-02-01-01.wav", "Actor_02/03-01-02-01-02-01-02.wav"):
            archive.write(demo.clips[0].path, name)
    with HTTPServer(("127.0.0.1", 0), partial(LikeZenodo, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        md5, url = (
            hashlib.md5((tmp_path / "r.zip").read_bytes()).hexdigest(),
            f"http://127.0.0.1:{server.server_port}/r.zip",
        )
        monkeypatch.setitem(public.SOURCES, "ravdess", replace(public.SOURCES["ravdess"], url=url, md5=md5))
        monkeypatch.setenv("EMONB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("EMONB_DATA", "")
        yield tmp_path / "r.zip"
        server.shutdown()


def test_a_download_cut_short_is_refused_and_the_next_succeeds(mirror):
    whole = mirror.read_bytes()
    mirror.write_bytes(whole[:1000])
    with pytest.raises(EmonbError, match="checksum is wrong.*Try again"):
        emonb.load("ravdess")
    mirror.unlink()
    with pytest.raises(EmonbError, match="the server answered 404"):
        emonb.load("ravdess")
    mirror.write_bytes(whole)
    emonb.load("ravdess")
    mirror.unlink()
    corpus = emonb.load("ravdess")
    assert [(c.columns["emotion"], c.speaker, c.gender) for c in corpus.clips] == [
        ("calm", "2", "female"),
        ("fear", "1", "male"),
    ]
    with pytest.raises(EmonbError, match="mirror.*Git LFS"):
        emonb.load("cremad")


def test_the_cremad_clip_whose_name_lacks_a_letter_keeps_its_votes(tmp_path, monkeypatch):
    monkeypatch.setenv("EMONB_DATA", str(tmp_path))
    (tmp_path / "cremad/processedResults").mkdir(parents=True)
    (tmp_path / "cremad/1040_ITH_SAD_X.wav").touch()
    votes = '"",A,D,F,H,N,S,fileName,meanEmoResp\n103260,0,0,0,0,1,3,1040_ITH_SAD_XX,50\n'
    (tmp_path / "cremad/processedResults/tabulatedVotes.csv").write_text(votes)
    assert emonb.load("cremad", target="votes").labels.tolist() == [[0, 0, 0, 0, 0.25, 0.75]]
