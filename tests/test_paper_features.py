"""Known answers for the paper's feature sets."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_features import NOISE, TIME, voiced

import emonb
from emonb import audio
from emonb.features import avec, lf, ltms, phonation, teager
from emonb.features.analysis import Analysis

EXACT = {
    0.5: (0.059, 0.223, 0.383, 4.1, 3.4),
    1.0: (0.117, 0.349, 0.579, 9.9, -4.8),
    2.0: (0.209, 0.463, 0.74, 19.6, -14.6),
}


def impulses(period):
    return (np.arange(16000) % period == 0).astype("f4")


@pytest.mark.parametrize("rd", EXACT)
def test_quotients_of_ideal_flow(rd):
    ra, rk, rg = lf.shape(rd)
    found = dict(zip(phonation.FLOW_COLUMNS, phonation.quotients(lf.pulses(160, 160.0, 128.0, ra, rk, rg))))
    np.testing.assert_allclose([found[name] for name in ("NAQ", "QOQ", "OQa")], EXACT[rd][:3], rtol=0.05)
    np.testing.assert_allclose([found["H1-H2"], found["HRF"]], EXACT[rd][3:], atol=0.6)
    assert found["AQ"] == pytest.approx(10 * found["NAQ"])
    peak_time = 1 / (2 * rg)  # The opening phase of an LF pulse.
    assert found["OQ1"] - found["ClQ"] == pytest.approx(peak_time, abs=0.05)
    assert found["SQ1"] == pytest.approx((found["OQ1"] - found["ClQ"]) / found["ClQ"])
    assert found["ClQ"] < found["OQ2"] < found["OQ1"] and found["SQ2"] < found["SQ1"]


@given(st.integers(20, 290), st.floats(0.3, 2.7), st.floats(0, 2), st.integers(0, 99))
def test_quotients_of_any_cycle_are_possible_or_missing(period, rd, noise, seed):
    pulse = lf.pulses(period, float(period), 0.8 * period, *lf.shape(rd))
    values = phonation.quotients(pulse + noise * np.random.default_rng(seed).normal(size=period))
    q = dict(zip(phonation.FLOW_COLUMNS, values))
    assert np.isnan(values).all() or (0 < q["NAQ"] <= q["ClQ"] < q["OQ2"] <= q["OQ1"] < 1 and 0 < q["OQa"] <= 1)


def test_a_segment_keeps_its_level_in_its_recording(demo):
    x = audio.read(demo.clips[0].path)
    recording, seconds = np.concatenate([x, x / 4]), len(x) / 16000
    times = {"start": [0, seconds], "end": [seconds, 2 * seconds]}
    found = [
        emonb.extract(emonb.load(pd.DataFrame({"signal": [each] * 2} | times), rate=16000), ["energy", "avec"])[1]
        for each in (recording, recording / 10)
    ]
    (loud, soft), louder = found[0]["energy"], found[0]["avec"][0].mean(axis=0) / found[0]["avec"][1].mean(axis=0)
    np.testing.assert_allclose(loud - soft, 12, atol=0.3)
    assert louder[0] == pytest.approx(16**0.33, rel=0.05)
    np.testing.assert_allclose(found[1]["energy"], found[0]["energy"], atol=0.05)


def test_a_model_of_whole_files_hears_a_soft_segment_as_a_whole_file(demo):
    model, x = emonb.train(demo[:72], emonb.make("thesis", sets=["energy"])), audio.read(demo.clips[100].path)
    segment = pd.DataFrame({"signal": [np.concatenate([x / 10, x])], "start": [0], "end": [len(x) / 16000]})
    inside, alone = (model.predict(each, rate=16000)[0].memberships for each in (segment, x))
    assert inside == pytest.approx(alone, abs=0.02)


@pytest.mark.parametrize("rd", EXACT)
def test_naq_from_speech(rd):
    naq = np.median(phonation.phonation(voiced(rd))[:, phonation.COLUMNS.index("NAQ")])
    assert naq == pytest.approx(EXACT[rd][0], rel=0.15)


def test_peak_slope():
    assert phonation.peak_slope(impulses(8000))[50] == pytest.approx(0, abs=1e-3)
    slopes = [np.median(phonation.peak_slope(voiced(rd).signal)) for rd in EXACT]
    np.testing.assert_allclose(slopes, [-0.36, -0.45, -0.52], atol=0.02)


def test_maxima_dispersion():
    closures, periods = np.arange(1600, 14400, 160), np.full(80, 160.0)
    np.testing.assert_allclose(phonation.maxima_dispersion(-impulses(160), closures, periods), 0)
    found = [phonation.maxima_dispersion(voiced(rd).residual, closures, periods).mean() for rd in EXACT]
    assert found[0] < found[1] < found[2]


def test_creak_measures():
    creak, modal = impulses(320), impulses(128)
    assert np.median(phonation.peak_prominence(creak, 125)) == pytest.approx(1, abs=0.05)
    assert np.median(phonation.peak_prominence(modal, 125)) == pytest.approx(0, abs=0.05)
    assert np.median(phonation.h2_h1(creak, 125)) == pytest.approx(1, abs=2)
    assert np.median(phonation.h2_h1(modal, 125)) == pytest.approx(-13, abs=2)


def test_avec_of_a_tone_and_a_flat_spectrum():
    tone = dict(zip(avec.COLUMNS, avec.avec(Analysis(0.1 * np.sin(2 * np.pi * 1000 * TIME + 0.1)))[50]))
    assert tone["zero crossings"] == pytest.approx(0.125, abs=0.003)
    assert tone["roll-off 50"] == 1000 and tone["flux"] < 1e-4 and tone["250-650 Hz"] < 1e-3 * tone["1-4 kHz"]
    flat = dict(zip(avec.COLUMNS[2:], avec.spectral_shape(np.ones((3, 257), "f4"))[1]))
    assert [flat[name] for name in ("entropy", "skewness", "kurtosis")] == pytest.approx([8, 0, 1.8], abs=1e-3)
    assert flat["roll-off 25"] == 2000 and flat["variance"] == pytest.approx(8000**2 / 12, rel=1e-3)


def test_loudness_follows_the_cube_root_of_power():
    quiet, loud = (avec.avec(Analysis(gain * NOISE))[:, 0] for gain in (1, 2))
    np.testing.assert_allclose(loud / quiet, 4**0.33, rtol=1e-4)


def test_jitter_shimmer_and_hnr():
    def measure(lengths, gains, noise=0.0):
        ring = np.exp(-np.arange(200) / 15) * np.sin(np.arange(200) / 3)
        x = np.concatenate([np.zeros(20)] + [g * ring[:n] for n, g in zip(lengths * 50, gains * 50)])
        x = x + noise * x.std() * np.random.default_rng(0).normal(size=len(x))
        return np.nanmedian(avec.perturbation(x.astype("f4"), np.full(1 + len(x) // 160, 100.0)), axis=0)

    np.testing.assert_allclose(measure([158, 162], [1, 1])[:3], [0.025, 0, 0], atol=1e-3)
    assert measure([160, 160], [0.9, 1.1])[2] == pytest.approx(0.2, abs=0.01)
    assert measure([160, 160], [1, 1], noise=0.1)[3] == pytest.approx(20, abs=1.5)


def test_teager_areas():
    band = 5 + teager.CENTRES.index(1000)
    assert teager.teo(Analysis(0.1 * np.sin(2 * np.pi * 1000 * TIME)))[20:80, band].mean() == pytest.approx(1, abs=0.02)
    assert teager.teo(Analysis(NOISE))[:, band].mean() == pytest.approx(0.85, abs=0.08)
    steady = teager.teo(voiced(f0=200))[20:80, 1:5].mean()
    assert steady > 0.9 and steady > teager.teo(Analysis(NOISE))[20:80, 1:5].mean()


def test_teager_frequency_variance():
    t = np.arange(8000) / 8000
    wavering = np.sin(2 * np.pi * np.cumsum(500 + 10 * np.sin(2 * np.pi * 40 * t)) / 8000)
    assert np.median(teager.frequency_variance(wavering)) == pytest.approx(50, rel=0.05)


def test_fdlp_recovers_an_envelope():
    t = np.arange(40000) / 16000
    amplitude = 1 + 0.5 * np.cos(2 * np.pi * 5 * t)
    envelopes = ltms.fdlp((amplitude * np.sin(2 * np.pi * 1000 * t)).astype("f4"))
    assert np.corrcoef(envelopes[8, 20:-20], amplitude[::40][20:-20] ** 2)[0, 1] > 0.99


def test_adaptation_overshoots():
    response = ltms.adapt(np.full((4000, 1), 0.01, "f4"))
    assert response[:20].max() > 2 * response[-1, 0]


@pytest.mark.parametrize("milliseconds, term", [(250, 4), (500, 8)])
def test_ltms_a_puts_a_modulation_at_its_term(milliseconds, term):
    tone = (1 + 0.5 * np.cos(2 * np.pi * 8 * TIME)) * np.sin(2 * np.pi * 1000 * TIME) / 10
    static = ltms.ltms_a(Analysis(tone), milliseconds).reshape(101, 42, 14)[30:70, 8]
    assert 1 + np.square(static[:, 1:]).mean(axis=0).argmax() == term


def test_ltms_b_finds_band_and_rate():
    tone = Analysis((1 + 0.8 * np.cos(2 * np.pi * 16 * TIME)) * np.sin(2 * np.pi * 1077 * TIME) / 10)
    energy = ltms.modulation_energy(tone, 250)[50]
    assert np.unravel_index(energy.argmax(), energy.shape) == (2, 10)
    np.testing.assert_allclose(10 * np.log10(energy[[1, 3], 10] / energy[2, 10]), -10, atol=1.5)
    values = ltms.ltms_b(tone, 250)[50]
    assert values.shape == (41,) and values[:5].sum() == pytest.approx(1 / 19)
    assert values[9] == pytest.approx(11, abs=0.3) and values[13] == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("extractor", [ltms.ltms_a, ltms.ltms_b])
def test_long_frames_reach_into_the_recording(extractor):
    x = (NOISE * (1.1 + np.sin(2 * np.pi * 3 * TIME))).astype("f4")
    whole = extractor(Analysis(x), 600)[40:61]
    word, alone = (extractor(Analysis(x[6400:9600], *around), 600) for around in [(x[:6400], x[9600:]), ()])
    assert np.abs(word - whole).mean() < 0.5 * np.abs(alone - whole).mean()
