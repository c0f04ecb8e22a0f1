"""The speed and the quality of an mlx-lm model."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterable
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import mlx.core as mx

from mlx_kernels import logsumexp

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# mlx-lm's defaults, with adapters on every linear layer of those blocks.
LORA_BLOCKS, LORA_RANK, LORA_SCALE = 16, 8, 20.0
ROUNDS, LONGEST_SECONDS = 3, 15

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


class Speeds(NamedTuple):
    """In tokens per second."""

    prompt: float
    decoding: float


class Row(NamedTuple):
    table: str
    name: str
    # By contender, with ours first.
    figures: dict[str, float]


def speeds(model: Any, prompt: mx.array, new_tokens: int, **options: Any) -> Speeds:
    """The options are those of mlx-lm's generation. A 2-D prompt is a batch."""
    from mlx_lm.generate import BatchGenerator, generate_step

    if prompt.ndim == 1:
        return timed_steps(
            generate_step(prompt, model, max_tokens=new_tokens, **options), prompt.size
        )
    generator = BatchGenerator(model, max_tokens=new_tokens, **options)
    generator.insert(prompt.tolist())
    return timed_steps(iter(generator.next_generated, []), prompt.size, len(prompt))


def timed_steps(steps: Iterable[object], prompt_tokens: int, batch: int = 1) -> Speeds:
    """The first step takes the prompt. Decoding is the median of the others."""
    times = [time.perf_counter(), *(time.perf_counter() for _ in steps)]
    first, *others = (after - before for before, after in itertools.pairwise(times))
    return Speeds(prompt_tokens / first, batch / statistics.median(others or [first]))


def medians(measure: Callable[[], Speeds]) -> Speeds:
    """Of a few rounds, or of fewer if they are slow."""
    deadline, rounds = time.perf_counter() + LONGEST_SECONDS, [measure()]
    while len(rounds) < ROUNDS and time.perf_counter() < deadline:
        rounds.append(measure())
    return Speeds(*map(statistics.median, zip(*rounds, strict=True)))


def training_speed(step: Callable[[], object], tokens: int) -> float:
    """Tokens per second, after a first step."""
    step()
    return medians(lambda: timed_steps((step() for _ in range(1)), tokens)).prompt


def lora_step(model: Any, tokens: mx.array) -> Callable[[], None]:
    """Adds adapters to the model, and trains them as mlx-lm's trainer does."""
    from mlx import optimizers
    from mlx.nn.utils import value_and_grad
    from mlx_lm.tuner.trainer import default_loss
    from mlx_lm.tuner.utils import linear_to_lora_layers

    model.freeze()
    linear_to_lora_layers(
        model, LORA_BLOCKS, {"rank": LORA_RANK, "scale": LORA_SCALE, "dropout": 0.0}
    )
    optimizer = optimizers.Adam(1e-5)
    state = [model.state, optimizer.state, mx.random.state]

    def update(batch: mx.array, lengths: mx.array) -> mx.array:
        (loss, _), gradients = value_and_grad(model, default_loss)(model, batch, lengths)
        optimizer.update(model, gradients)
        return mx.array(loss)

    compiled = mx.compile(update, inputs=state, outputs=state)
    return lambda: mx.eval(compiled(tokens[None], mx.array([[0, tokens.size]])), state)


def long_text(tokenizer: Any, tokens: int) -> mx.array:
    """On a few hundred tokens, chance moves a quantized cache's perplexity by several percent."""
    return mx.array(tokenizer.encode(topics["import"] + topics["execmodel"]))[:tokens]


def perplexity(model: Any, tokens: mx.array, decoding: bool = False, cache: Any = None) -> float:
    """Over all tokens at once, or one at a time, as in generation."""
    from mlx_lm.models.cache import make_prompt_cache

    cache, pieces = cache or make_prompt_cache(model), []
    for piece in mx.split(tokens[None, :-1], tokens.size - 1 if decoding else 1, axis=1):
        pieces.append(model(piece, cache=cache)[0])
        mx.eval(pieces[-1])
    logits = mx.concatenate(pieces)
    chosen = mx.take_along_axis(logits, tokens[1:, None], axis=1)[:, 0]
    return float(mx.exp(mx.mean(logsumexp(logits, 1, dtype=mx.float32) - chosen)))
