"""Long recordings: their time line, their channels, their utterances, and the files of Praat, ELAN and Audacity."""

import csv
import io
from fractions import Fraction

import av
import numpy as np
import parselmouth
import pytest
import soundfile
from parselmouth.praat import call
from test_inputs import encode

import emonb
from emonb import EmonbError, audio


def interview(clips, seed=0):
    """Join clips with pauses, over a faint noise. Return the signal, and each clip's times."""
    random, pieces, times = np.random.default_rng(seed), [], []
    for x in clips:
        pieces += [np.zeros(round(16000 * random.uniform(0.7, 2))), x * random.uniform(0.2, 0.8)]
        times.append((sum(map(len, pieces)) - np.array([len(x), 0])) / 16000)
    x = np.concatenate([*pieces, np.zeros(12000)])
    return (x + random.normal(0, 5e-4, len(x))).astype("f4"), np.array(times)


def spans(corpus):
    return np.array([(clip.start, clip.end) for clip in corpus.clips])


@pytest.fixture
def said(demo):
    return [audio.read(clip.path) for clip in demo.clips[::7]]


def test_one_segment_for_each_utterance_and_none_for_noise_or_music(said, tmp_path):
    time = np.arange(80000) / 16000
    chord = sum(np.sin(2 * np.pi * f * time) for f in (262, 330, 392)) / 8
    hiss = np.random.default_rng(1).normal(0, 0.1, 40000)
    x, times = interview([*said[:10], chord, *said[10:20], hiss, *said[20:]])
    soundfile.write(tmp_path / "ana_1.flac", x, 16000)
    soundfile.write(tmp_path / "bo_1.flac", chord, 16000)
    corpus = emonb.segment(tmp_path, pattern="{speaker}_*")
    assert len(x) > 80 * 16000 and set(corpus.speakers) == {"ana"} and "bo_1.flac: no speech" in corpus.left_out[0]
    np.testing.assert_allclose(spans(corpus), np.delete(times, [10, 21], axis=0), atol=0.25)
    assert len(emonb.segment(tmp_path / "ana_1.flac", any_sound=True)) == len(times)


def test_talk_without_pauses_is_cut_short_and_timelines_use_the_same_cuts(said, model_file, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.concatenate([*said, np.zeros(20000), *said]), 16000)
    found = spans(emonb.segment(tmp_path / "a.wav"))
    assert np.diff(found).max() <= 10 and np.diff(found).sum() > 0.95 * 2 * sum(map(len, said)) / 16000
    timeline = [each.clip for each in emonb.Model.load(model_file).timeline(tmp_path / "a.wav") if each.emotion]
    np.testing.assert_allclose([(clip.start, clip.end) for clip in timeline], found, atol=1e-3)


def test_each_side_of_a_call(said, model_file, run, tmp_path):
    x, times = interview(said[:8])
    left = (np.searchsorted(times[:, 0] - 0.3, np.arange(len(x)) / 16000) % 2).astype(bool)
    sides = np.column_stack([np.where(left, 1, 0.05) * x, np.where(left, 0.05, 1) * x])  # Each hears the other faintly.
    soundfile.write(tmp_path / "call.wav", sides + np.random.default_rng(0).normal(0, 5e-4, sides.shape), 16000)
    assert run("segment", tmp_path / "call.wav", "--channels", "-o", tmp_path / "m.csv")[0] == 0
    corpus = emonb.load(tmp_path / "m.csv")
    assert [(c.channel, c.speaker) for c in corpus.clips] == [(0, "call 0"), (1, "call 1")] * 4
    np.testing.assert_allclose(spans(corpus), times, atol=0.25)
    assert "channels differ" in str(emonb.check(emonb.load([tmp_path / "call.wav"]))) not in str(emonb.check(corpus))

    both = np.column_stack([np.resize(said[0], 16000), np.resize(said[5], 16000)])
    soundfile.write(tmp_path / "call.wav", both, 16000, "FLOAT")
    (tmp_path / "m.csv").write_text("file,channel\ncall.wav,Left\ncall.wav,1\n")
    rows = list(csv.DictReader(io.StringIO(run("predict", model_file, tmp_path / "m.csv")[1])))
    alone = emonb.Model.load(model_file).predict(list(both.T), rate=16000)
    assert [(r["channel"], float(r["anger"])) for r in rows] == [
        (str(i), pytest.approx(each.memberships["anger"], abs=1e-4)) for i, each in enumerate(alone)
    ]
    (tmp_path / "m.csv").write_text("file,channel\ncall.wav,1\ncall.wav,2\n")
    with pytest.raises(EmonbError, match="counts channels from 1"):
        emonb.load(tmp_path / "m.csv")


@pytest.mark.parametrize("kind", ["rttm", "txt"])
def test_turns_name_the_speakers_and_cut_where_they_change(kind, said, tmp_path):
    x, ((a, b), (c, d)) = interview([said[0], np.concatenate(said[1:3])])
    change = c + len(said[1]) / 16000
    turns = [(a, b, "ana"), (c, change, "SPEAKER_01"), (change, d, "ana")]
    soundfile.write(tmp_path / "talk.wav", x, 16000)
    forms = {"rttm": "SPEAKER talk 1 {0} {3} <NA> <NA> {2} <NA> <NA>\n", "txt": "{0}\t{1}\t{2}: ?\n"}
    (tmp_path / f"talk.{kind}").write_text("".join(forms[kind].format(*turn, turn[1] - turn[0]) for turn in turns))
    corpus = emonb.segment(tmp_path / "talk.wav", turns=[tmp_path / f"talk.{kind}"])
    assert corpus.speakers.tolist() == ["ana", "talk " * (kind == "rttm") + "speaker_01", "ana"]
    np.testing.assert_allclose(spans(corpus), [turn[:2] for turn in turns], atol=0.25)


def essence(corpus):
    return sorted((c.key, c.speaker, *label.round(4)) for c, label in zip(corpus.clips, corpus.labels)), corpus.classes


@pytest.mark.parametrize("ending", ["TextGrid", "eaf", "txt"])
@pytest.mark.parametrize("speakers", [["ana", "Bö", "ana", "ana"], ["ana", "", "words", "ana"], [""] * 4])
def test_a_round_trip_changes_nothing(ending, speakers, write_manifest, run, tmp_path):
    for name in ("one talk.wav", "two.wav"):
        soundfile.write(tmp_path / name, np.zeros((80000, 2)), 16000)
    labels = ['very "angry" <&>', "", "triste=0.25, colère=0.75", "=sum(1)"]
    times = [(0, 1.25), (1.25, 2.001), (2.5, 4), (3, 5)]
    rows = [
        {"file": file, "start": start, "end": end, "channel": channel, "speaker": speaker, "emotion": label}
        for file, channel in (("one talk.wav", ""), ("two.wav", 1))
        for (start, end), speaker, label in zip(times, speakers, labels)
    ]
    manifest = write_manifest(rows)
    assert run("export", manifest, "-o", tmp_path / f"out/labels.{ending}")[0] == 0
    assert run("export", *(tmp_path / "out").iterdir(), "-o", tmp_path / "back.csv")[0] == 0
    assert essence(emonb.load(tmp_path / "back.csv")) == essence(emonb.load(manifest))


def test_praat_reads_ours_and_we_read_praats(said, model_file, run, tmp_path):
    x, times = interview(said[:3])
    soundfile.write(tmp_path / "talk.wav", x, 16000)
    grid = call("Create TextGrid", 0, len(x) / 16000, "Ana Bo words bell", "bell")
    for (start, end), tier, label in zip(times, [1, 2, 1], ["colère", "?", "sad"]):
        for own, text in ((tier, label), (3, "what was said")):
            call(grid, "Insert boundary", own, start), call(grid, "Insert boundary", own, end)
            call(grid, "Set interval text", own, call(grid, "Get number of intervals", own) - 1, text)
    for save in (grid.save_as_short_text_file, grid.save_as_text_file):
        save(str(tmp_path / "talk.TextGrid"))
        corpus = emonb.load(tmp_path / "talk.TextGrid")
        assert corpus.speakers.tolist() == ["ana", "bo", "ana"] and corpus.crisp.tolist() == [0, -1, 1]
        np.testing.assert_allclose(spans(corpus), times)
    assert run("predict", model_file, tmp_path / "talk.TextGrid", "-o", tmp_path / "talk.TextGrid")[0] == 1
    assert run("predict", model_file, tmp_path / "talk.TextGrid", "-o", tmp_path / "guesses.TextGrid")[0] == 0
    back = parselmouth.read(str(tmp_path / "guesses.TextGrid"))
    assert [call(back, "Get tier name", tier) for tier in (1, 2)] == ["ana", "bo"]
    assert call(back, "Get end time of interval", 2, 2) == pytest.approx(times[1, 1])
    assert call(back, "Get label of interval", 2, 2) == emonb.Model.load(model_file).predict(corpus)[1].emotion


def mux(path, tracks, default=0, video=False):
    """Write tracks, each a list of (time, signal) pieces, into a container."""
    with av.open(str(path), "w") as out:
        streams = [out.add_stream("aac", rate=16000, layout="mono") for _ in tracks]
        for i, stream in enumerate(streams):
            stream.disposition = av.stream.Disposition.default if i == default else av.stream.Disposition(0)
        if video:
            picture = out.add_stream("flv" if path.suffix == ".flv" else "mpeg4", rate=1, width=32, height=32)
            for _ in range(8):
                out.mux(picture.encode(av.VideoFrame(32, 32, "yuv420p")))
            out.mux(picture.encode(None))
        for stream, pieces in zip(streams, tracks):
            for time, x in pieces:
                for start in range(0, len(x) - 1023, 1024):
                    frame = av.AudioFrame.from_ndarray(x[None, start : start + 1024].copy(), "fltp", "mono")
                    frame.sample_rate, frame.time_base, frame.pts = 16000, Fraction(1, 16000), time * 16000 + start
                    out.mux(stream.encode(frame))
            out.mux(stream.encode(None))


@pytest.mark.parametrize("name, first", [("gap.mkv", True), ("late.mp4", False), ("late.flv", False)])
def test_times_are_those_that_a_player_shows(name, first, tmp_path):
    low, high = (np.sin(np.arange(32000) * step, dtype="f4") / 2 for step in (0.1, 0.5))
    mux(tmp_path / name, [[(0, low)] * first + [(5, high)]], video=not first)
    assert audio.read(tmp_path / name, 2.3, 4.7).std() < 0.01
    for x in (audio.read(tmp_path / name, 5.3, 6.7), audio.around(tmp_path / name, 5.3, 6.7)[0]):
        assert len(x) == 22400 and np.mean(np.diff(np.signbit(x))) == pytest.approx(0.5 / np.pi, rel=0.02)


def test_the_default_track_is_heard(tmp_path):
    tone = np.sin(np.arange(16000) / 3, dtype="f4")
    mux(tmp_path / "two.mp4", [[(0, tone / 100)], [(0, tone / 2)]], default=1)
    assert audio.read(tmp_path / "two.mp4").std() > 0.2


def test_damaged_files_give_all_the_audio_there_is_and_check_says_so(said, tmp_path):
    x = np.concatenate(said[:3])
    soundfile.write(tmp_path / "a.wav", x, 16000)
    soundfile.write(tmp_path / "a.flac", x, 16000)
    encode(tmp_path / "a.mp3", x, "mp3", "libmp3lame")
    encode(tmp_path / "b.mp3", x, "mp3", "libmp3lame", rate=22050)
    wav, flac, mp3, slower = ((tmp_path / name).read_bytes() for name in ("a.wav", "a.flac", "a.mp3", "b.mp3"))
    cases = {
        "cut.wav": (wav[: len(wav) // 2], 0.5, "shorter than its header"),
        "cut.flac": (flac[: len(flac) // 2], 0.5, "the rest is used"),
        "padded.mp3": (mp3 + bytes(3000), 1, "not sound"),
        "joined.mp3": (mp3 + slower, 2, "changes its sampling rate"),
    }
    for name, (data, share, words) in cases.items():
        (tmp_path / name).write_bytes(data)
        assert len(audio.read(tmp_path / name)) == pytest.approx(share * len(x), rel=0.2)
        assert words in str(emonb.check(emonb.load([tmp_path / name])))
    assert "the rest is used" not in str(emonb.check(emonb.load([tmp_path / name for name in ("a.flac", "a.mp3")])))
