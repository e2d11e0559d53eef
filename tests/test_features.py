"""Known answers for the thesis's feature sets and ours."""

import librosa
import numpy as np
import parselmouth
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, signal

import emonb
from emonb import audio, features
from emonb.corpora.demo import VOWELS, vowel
from emonb.features import acoustic, dsp, glottal, lf, pitch, prosody, spectral
from emonb.features.analysis import Analysis

TIME = np.arange(16000) / 16000
NOISE = np.random.default_rng(0).normal(0, 0.1, 16000)


def voiced(rd=1.0, f0=100.0):
    x = vowel(16000, f0, rd)
    return Analysis(0.1 * x / x.std())


def test_mfcc_equals_librosa(demo):
    x = audio.prepare(audio.read(demo.clips[0].path))
    options = {"n_fft": 512, "win_length": 400, "hop_length": 160, "window": "hamming", "htk": True, "norm": None}
    mel = librosa.feature.melspectrogram(y=x, sr=16000, n_mels=26, **options)
    expected = librosa.feature.mfcc(S=np.log(mel + spectral.FLOOR), n_mfcc=21)[1:]
    np.testing.assert_allclose(spectral.mfcc(Analysis(x)), expected.T, atol=2e-3)
    slopes = librosa.feature.delta(expected, width=5, mode="nearest")
    np.testing.assert_allclose(spectral.delta_mfcc(Analysis(x)), slopes.T, atol=2e-3)


def test_linear_prediction_equals_scipy():
    x = signal.lfilter([1], [1, -0.9, 0.4], NOISE[:400])
    r = np.correlate(x, x, "full")[399:408]
    np.testing.assert_allclose(dsp.lpc(x, 8)[0][1:], -linalg.solve_toeplitz(r[:-1], r[1:]), atol=1e-4)


def test_filter_bank_equals_convolution():
    taps = np.random.default_rng(1).normal(size=(2, 65))
    np.testing.assert_allclose(dsp.filter_bank(NOISE, taps), [np.convolve(NOISE, t, "same") for t in taps], atol=1e-4)


def test_modulation_spectrum_finds_the_band_that_moves():
    steady = sum(np.sin(2 * np.pi * f * TIME) for f in (300, 1000, 6000))
    moving = (1 + 0.9 * np.sin(2 * np.pi * 8 * TIME)) * np.sin(2 * np.pi * 2800 * TIME)
    shares = spectral.modulation_spectrum(Analysis((steady + moving) / 10 + NOISE / 1000))[8:-8]
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-5)
    assert shares.mean(axis=0).argmax() == spectral.mel_filters(8)[round(2800 / 31.25)].argmax()


@pytest.mark.parametrize("f0", [62, 100, 173.3, 260, 410, 560, 760])
def test_pitch_of_vowels(f0):
    track = voiced(f0=f0).f0[5:-5]
    np.testing.assert_allclose(track, f0, rtol=0.01)
    np.testing.assert_allclose(prosody.f0(voiced(f0=f0))[[0, 4]], f0, rtol=0.01)


def test_pitch_follows_a_glide_and_leaves_noise_unvoiced():
    true = 100 * 2**TIME
    glide = sum(np.sin(2 * np.pi * h * np.cumsum(true) / 16000) / h for h in range(1, 9)) / 10
    np.testing.assert_allclose(pitch.track(glide.astype("f4"))[0][5:95], true[::160][5:95], rtol=0.01)
    assert not pitch.track(NOISE.astype("f4"))[0].any()
    assert not pitch.track(np.zeros(8000, "f4"))[0].any()


def test_pitch_in_noise_errs_no_more_than_praat():
    random, errors = np.random.default_rng(0), []
    for f0 in np.geomspace(65, 520, 300):
        x = vowel(8000, f0, random.uniform(0.4, 2.5), VOWELS[random.integers(5)])
        x = (x / x.std() + random.normal(0, 10 ** -random.uniform(0, 1.5), 8000)).astype("f4") / 10
        praat = parselmouth.Sound(x.astype(float), 16000).to_pitch(0.01, 55, 600).selected_array["frequency"]
        errors.append([np.mean(np.abs(track / f0 - 1) > 0.2) for track in (pitch.track(x)[0][5:-5], praat[2:-2])])
    ours, theirs = np.mean(errors, axis=0)
    assert ours <= theirs


def test_energy_of_a_tone():
    tone = Analysis(0.2 * np.sin(2 * np.pi * 500 * TIME))
    np.testing.assert_allclose(prosody.frame_energy(tone)[1:-1], 0.02, rtol=1e-3)
    assert prosody.energy(tone)[4] == pytest.approx(10 * np.log10(0.02), abs=0.01)


def test_plp_scales_and_gain():
    assert spectral.bark(1000) == pytest.approx(7.703, abs=1e-3)
    assert spectral.equal_loudness(1000) == pytest.approx(0.171, abs=1e-3)
    change = spectral.plp_frames(Analysis(3 * NOISE)) - spectral.plp_frames(Analysis(NOISE))
    np.testing.assert_allclose(change, np.tile([0.66 * np.log(3)] + [0] * 12, (101, 1)), atol=1e-4)


def test_all_pole_cepstra_of_one_pole():
    spectrum = 1 / np.abs(np.fft.rfft([1, -0.5], 128)) ** 2
    expected = [0] + [0.5**n / n for n in range(1, 5)]
    np.testing.assert_allclose(dsp.all_pole_cepstra(spectrum[None], 4)[0], expected, atol=1e-9)


def test_group_delay_of_an_impulse():
    impulse = np.eye(400, dtype="f4")[[37]]
    np.testing.assert_allclose(spectral.group_delay(impulse, alpha=0.4), 37**0.4, rtol=1e-3)


def test_periodicity_of_a_gated_vowel():
    gate = TIME % 0.25 < 0.15
    clip = Analysis(voiced().signal * gate + NOISE / 100)
    values = prosody.periodicity(clip)
    assert values[0] == values[1] == 4
    assert values[2] == pytest.approx(0.15, abs=0.02)
    assert values[5] > 0.9
    np.testing.assert_allclose(prosody.syllables(clip)[:, 0], [0, 0.25, 0.5, 0.75], atol=0.05)


def test_lf_constants_and_zero_net_flow():
    alpha, epsilon = lf.constants(*lf.shape(1.0))
    assert (alpha, epsilon) == pytest.approx((2.807, 26.313), abs=1e-3)
    pulse = lf.pulses(10000, 10000.0, 5000.0, *lf.shape(1.0))
    assert pulse.mean() == pytest.approx(0, abs=1e-5)
    assert pulse[5000] == pytest.approx(-1)


@pytest.mark.parametrize("ra, rk, rg", [(0.02, 0.3, 1.2), (0.1, 0.45, 0.9)])
@pytest.mark.parametrize("noise, tolerance", [(0, 0.01), (10**-1.5, 0.05)])
def test_lf_fit_recovers_pulses(ra, rk, rg, noise, tolerance):
    pulse = 2 * lf.pulses(160, 160.0, 128.3, ra, rk, rg)
    draws = np.random.default_rng(0).normal(0, noise * pulse.std(), (15, 160))
    fits = np.median([lf.fit(pulse + draw, 160.0, 128.0, 20) for draw in draws], axis=0)
    np.testing.assert_allclose(fits[:4], [2, rg, rk, ra], rtol=tolerance)


def test_polarity():
    x = voiced().signal
    assert glottal.polarity(x, glottal.residual(x, x)) == 1
    assert glottal.polarity(-x, glottal.residual(-x, -x)) == -1


def test_closures_are_one_a_period_and_on_time():
    found = voiced().closures
    found = found[(found > 400) & (found < 15600)]
    assert len(found) == 95
    assert np.median(np.abs((found + 80) % 160 - 80)) < 4


@pytest.mark.parametrize("rd", [0.5, 1.0, 2.0])
def test_inverse_filtering_recovers_the_source(rd):
    clip, true = voiced(rd), lf.pulses(16000, 160.0, 0.0, *lf.shape(rd))
    assert np.corrcoef(clip.source[2000:14000], true[2000:14000])[0, 1] > 0.9


def test_voice_quality_orders_tense_to_breathy():
    ee, rg, rk, ra = np.array([np.median(lf.voice_quality(voiced(rd)), axis=0) for rd in (0.5, 1.0, 2.0)]).T
    assert (np.diff(ra) > 0).all() and (np.diff(rk) > 0).all() and (np.diff(rg) < 0).all()
    np.testing.assert_allclose(np.array([ra, rk, rg]).T, [lf.shape(rd) for rd in (0.5, 1.0, 2.0)], atol=0.04)


def test_demo_ground_truth(study):
    truth = {name: np.array([float(c.columns[name]) for c in study.corpus.clips]) for name in ("f0", "rd", "syllables")}
    assert np.median(np.abs(study.views["f0"][:, 0] / truth["f0"] - 1)) < 0.02
    counts = [len(prosody.syllables(Analysis(audio.prepare(audio.read(c.path))))) for c in study.corpus.clips]
    assert np.mean(counts == truth["syllables"]) > 0.9
    men = study.corpus.genders == "male"
    ra = np.array([np.median(x[:, 3]) for x in study.views["voice_quality"]])
    assert np.corrcoef(ra[men], truth["rd"][men])[0, 1] > 0.6


def test_summaries_equal_numpy(demo):
    clip = Analysis(audio.prepare(audio.read(demo.clips[0].path)))
    track, summary = np.log(clip.f0_contour), acoustic.melody(clip)[:44]
    np.testing.assert_allclose(summary[[0, 1]], [track.mean(), np.log(track.std() + 1e-3)], atol=1e-3)
    np.testing.assert_allclose(summary[3:8], np.percentile(track, [3, 15, 50, 85, 97]), atol=1e-4)
    assert summary[8] == pytest.approx(track[clip.f0 > 0].mean(), abs=1e-4)


def test_texture_tells_rising_from_falling():
    true = 100 * 3 ** (TIME % 0.5 * 2)
    rising = sum(np.sin(2 * np.pi * h * np.cumsum(true) / 16000) / h for h in range(1, 12)) / 10
    up, down = (
        acoustic.texture(Analysis(x)).reshape(2, 2, 3, 5, 7)[1, :, :, 1:, :4].mean((1, 2, 3))
        for x in (rising, rising[::-1])
    )
    assert abs(up[0] - up[1]) > 0.5
    np.testing.assert_allclose(up, down[::-1], atol=0.15)


@given(st.integers(1600, 9000), st.sampled_from(["noise", "tone", "clicks", "gap", "square"]), st.integers(0, 99))
def test_every_set_is_finite_on_odd_sounds(length, kind, seed):
    random, n = np.random.default_rng(seed), np.arange(length)
    x = {
        "noise": random.normal(size=length),
        "tone": np.sin(n * random.uniform(0.002, 3)),
        "clicks": (n % random.integers(20, 1500) == 0) * 1.0,
        "gap": np.sin(n / 9) * (np.abs(n - length / 2) > length / 2 - 200),
        "square": np.sign(np.sin(n * random.uniform(0.01, 0.3))),
    }[kind]
    clip = Analysis(0.1 * x / x.std())
    for name in set(features.names()) - {"encoder"}:
        values = features.lookup(name)(clip)
        assert np.isfinite(values).all() and values.shape[-1] == features.lookup(name)(voiced()).shape[-1]


def test_a_set_added_by_the_user_serves_every_system(demo, monkeypatch):
    monkeypatch.setattr(features, "_ADDED", {})
    features.register("contour", lambda clip: np.log(clip.f0_contour)[:, None])
    study = emonb.Study.of(emonb.load("demo", target="arousal"), ["contour", "energy"], "random")
    for system in ("thesis", "acoustic", "late-hmm"):
        assert study.run(emonb.make(system, sets=["contour", "energy"])).uar > 0.65
    features.register("broken", lambda clip: np.array([np.nan]))
    with pytest.raises(emonb.EmonbError, match="finite"):
        emonb.extract(demo[:2], ["broken"])
