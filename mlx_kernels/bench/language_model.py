"""Decoding and prompt speed of an mlx-lm model, before and after `accelerate`.

python -m mlx_kernels.bench.language_model [model]
"""

import argparse
import itertools
import statistics
import time
from typing import Any

import mlx.core as mx

from mlx_kernels import logsumexp, nn, patch

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

TEXT = (
    "The harbour town woke early. Before the sun had cleared the hills, the fishing boats were "
    "already moving past the lighthouse, and the baker on the corner had taken the first loaves "
    "out of the oven. Most people who lived there worked with the sea in one way or another. Some "
    "repaired nets, some sold ice, and some kept the records of what had been caught and where it "
    "was sent. In winter the storms could close the port for a week at a time. Then the cafes were "
    "full, the school was the only building with a fixed timetable, and everyone talked about the "
    "weather. In summer the visitors came by train from the capital. They walked along the beach, "
    "took photographs of the old church, and asked why the clock on its tower was always ten "
    "minutes fast. Nobody knew the answer, although every family had a story about it. The most "
    "popular one said that a mayor had changed it many years ago, because he was tired of missing "
    "the ferry. The teacher, who had read the town's records, thought that the clock had simply "
    "been badly made. She did not say so often, because she liked the other story better. In the "
    "evening the boats came back one by one, followed by gulls, and the day's catch was weighed, "
    "packed and loaded onto trucks. By ten o'clock the streets were quiet again."
)


def speeds(model: Any, prompt: mx.array, new_tokens: int) -> tuple[float, float]:
    """Tokens per second on the prompt, and the median while decoding."""
    from mlx_lm.generate import generate_step

    times = [time.perf_counter()]
    for _ in generate_step(prompt, model, max_tokens=new_tokens):
        times.append(time.perf_counter())
    steps = [after - before for before, after in itertools.pairwise(times[1:])]
    return prompt.size / (times[1] - times[0]), 1 / statistics.median(steps)


def perplexity(model: Any, tokens: mx.array, decoding: bool = False) -> float:
    """Over all tokens at once, or one at a time, as activation sparsity needs."""
    from mlx_lm.models.cache import make_prompt_cache

    cache, pieces = make_prompt_cache(model), []
    for piece in mx.split(tokens[None, :-1], tokens.size - 1 if decoding else 1, axis=1):
        pieces.append(model(piece, cache=cache)[0])
        mx.eval(pieces[-1])
    logits = mx.concatenate(pieces)
    chosen = mx.take_along_axis(logits, tokens[1:, None], axis=1)[:, 0]
    return float(mx.exp(mx.mean(logsumexp(logits, 1, dtype=mx.float32) - chosen)))


def main() -> None:
    from mlx_lm import load

    parser = argparse.ArgumentParser(
        prog="python -m mlx_kernels.bench.language_model", description=__doc__
    )
    parser.add_argument(
        "model", nargs="?", default=DEFAULT_MODEL, help="a folder or a name on the hub"
    )
    model, tokenizer, *_ = load(parser.parse_args().model)
    tokens = mx.array(tokenizer.encode(TEXT))

    def report(label: str, decoding: bool = False) -> None:
        speeds(model, tokens[:4], 3)
        runs = [speeds(model, tokens[:128], 32) for _ in range(5)]
        prompt, decode = map(statistics.median, zip(*runs, strict=True))
        quality = perplexity(model, tokens, decoding)
        mx.clear_cache()
        memory = mx.get_active_memory() / 1e6
        print(
            f"| {label} | {prompt:.1f} | {decode:.1f} | {quality:.2f} | {memory:.0f} |", flush=True
        )

    print("| | Prompt, tokens/s | Decoding, tokens/s | Perplexity | Memory, MB |")
    print("| --- | ---: | ---: | ---: | ---: |")
    report("stock MLX")
    nn.accelerate(model)
    report("`accelerate`")
    with patch():
        report("`accelerate` and `patch`")
        for sparsity in (0.25, 0.5):
            nn.accelerate(model, activation_sparsity=sparsity)
            report(f"the same, {sparsity:.0%} of activations dropped", decoding=True)


if __name__ == "__main__":
    main()
