"""Features from a pretrained speech encoder. Needs the extra ``[pretrained]``."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from emonb.core import RATE, Array, EmonbError
from emonb.features.analysis import Analysis

_LONGEST = 30 * RATE  # Whisper's positions reach no further, so longer clips go through in pieces.
_BATCH = 90 * RATE  # Samples that go through at once, which bounds the memory.
_LOADING, _ON_GPU = threading.Lock(), threading.Lock()


def _hardware() -> tuple[str, bool]:
    """Return the device to run on, and whether it has instructions for bfloat16, without which that is slow."""
    import torch

    if torch.cuda.is_available():
        return "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
    return "mps" if torch.backends.mps.is_available() else "cpu", torch.cpu._is_avx512_bf16_supported()


@functools.cache
def _load(name: str) -> tuple[Any, Any]:
    try:
        import torch
        import transformers
    except ImportError as error:
        raise EmonbError("Encoders need PyTorch. Install emonb with its `pretrained` extra.") from error
    torch.set_num_threads(1)  # Batches run side by side instead.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, loading = transformers.AutoModel.from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
        front = transformers.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise EmonbError(
            f"Cannot load the encoder {name!r} ({str(error).splitlines()[0]}). "
            "Give the Hugging Face name, or the folder, of a Whisper or wav2vec 2.0 style model."
        ) from error
    is_whisper = model.config.model_type == "whisper"
    # transformers fills a missing weight at random. We use neither Whisper's decoder nor the mask of pretraining.
    unused = "decoder." if is_whisper else "masked_spec_embed"
    if missing := sorted(key for key in loading["missing_keys"] if not key.startswith(unused)):
        raise EmonbError(
            f"The encoder {name!r} lacks {len(missing)} of its weights, such as {missing[0]}. They may be stored "
            "under other names: save the encoder itself with save_pretrained, and not a model that wraps it."
        )
    (device, halved), model = _hardware(), model.encoder if is_whisper else model
    # The linear layers are nearly all of the work. The sums between them stay in float32.
    for layer in model.modules() if is_whisper and halved else ():
        if isinstance(layer, torch.nn.Linear):
            layer.bfloat16()
    return model.to(device).eval(), front


def _loaded(name: str) -> tuple[Any, Any]:
    with _LOADING:
        return _load(name)


def middle_layers(name: str) -> range:
    """Return the middle half of an encoder's layers. Lower ones hold mostly the speaker, and upper ones the words."""
    count = _loaded(name)[0].config.num_hidden_layers
    return range(count // 4, count - count // 4)


def _whisper(model: Any, inputs: list[Any], used: range) -> list[Any]:
    """Whisper's own forward pass insists on 30 s a clip. This lays them end to end, and keeps their attention apart."""
    import torch
    from torch.nn.functional import gelu, scaled_dot_product_attention

    starts = [gelu(model.conv2(gelu(model.conv1(each.input_features))))[0].T for each in inputs]
    state, lengths = torch.cat([x + model.embed_positions.weight[: len(x)] for x in starts]), list(map(len, starts))
    means, precision = [], model.layers[0].fc1.weight.dtype
    for layer in model.layers[: used.stop]:
        attention, x = layer.self_attn, layer.self_attn_layer_norm(state).to(precision)
        queries, keys, values = (
            project(x).view(1, len(x), attention.num_heads, -1).transpose(1, 2).split(lengths, dim=2)
            for project in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        heard = torch.cat(list(map(scaled_dot_product_attention, queries, keys, values)), dim=2)
        state = state + attention.out_proj(heard[0].transpose(0, 1).flatten(1))
        state = state + layer.fc2(gelu(layer.fc1(layer.final_layer_norm(state).to(precision))))
        means.append(torch.stack([own.mean(dim=0) for own in state.split(lengths)]))
    return list(torch.cat(means[used.start :], dim=1))


def layer_means(name: str, signals: Sequence[Array]) -> list[Array]:
    """Return the mean output ``(layers * width,)`` of the :func:`middle_layers`, for each signal of at most 30 s."""
    (model, front), used = _loaded(name), middle_layers(name)
    import torch

    inputs = [front(x, sampling_rate=RATE, padding="longest", return_tensors="pt") for x in signals]
    # Apple's GPU cannot take work from two threads at once.
    with torch.inference_mode(), threading.Lock() if model.device.type == "cpu" else _ON_GPU:
        inputs = [each.to(model.device) for each in inputs]
        if model.config.model_type == "whisper":
            means = _whisper(model, inputs, used)
        else:  # Padding would change the output of some of these, so they go one by one.
            states = (model(**each, output_hidden_states=True).hidden_states[1:] for each in inputs)
            means = [torch.cat(own[used.start : used.stop]).mean(dim=1).flatten() for own in states]
        return [each.cpu().numpy() for each in means]


def encoder(clips: Sequence[Analysis], name: str) -> list[Array]:
    """Return the mean over time of each of the encoder's middle layers, ``(layers * width,)``, for several clips."""
    pieces = [np.array_split(clip.signal, 1 + len(clip.signal) // _LONGEST) for clip in clips]
    flat = [piece for own in pieces for piece in own]
    batch = np.cumsum(list(map(len, flat))) // _BATCH
    means = (
        mean for n in np.unique(batch) for mean in layer_means(name, [flat[i] for i in np.flatnonzero(batch == n)])
    )
    return [np.mean([next(means) for _ in own], axis=0) for own in pieces]
