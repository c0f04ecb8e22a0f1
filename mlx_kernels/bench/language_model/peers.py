"""The same models in PyTorch and in llama.cpp, on the CPU."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
from mlx.utils import tree_flatten

from mlx_kernels.bench.language_model import measure
from mlx_kernels.bench.language_model.measure import Speeds
from mlx_kernels.cpu import thread_count


def torch_model(name: str, dtype: str) -> Any:
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(name, dtype=dtype)


def torch_speeds(model: Any, prompt: mx.array, new_tokens: int) -> Speeds:
    import torch

    def steps() -> Iterator[None]:
        tokens, cache = torch.tensor([prompt.tolist()]), None
        for _ in range(new_tokens):
            output = model(tokens, cache=cache, logits_to_keep=1)
            tokens, cache = output.logits.argmax(-1), output.cache
            yield

    with torch.no_grad():
        return measure.medians(lambda: measure.timed_steps(steps(), prompt.size))


def torch_training_speed(model: Any, tokens: mx.array) -> float:
    import torch
    from peft import LoraConfig, get_peft_model

    blocks = list(range(model.config.num_hidden_layers))[-measure.LORA_BLOCKS :]
    config = LoraConfig(
        r=measure.LORA_RANK,
        lora_alpha=measure.LORA_RANK * measure.LORA_SCALE,
        target_modules=[f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")],
        layers_to_transform=blocks,
    )
    adapted, batch = get_peft_model(model, config), torch.tensor([tokens.tolist()])
    optimizer = torch.optim.Adam([p for p in adapted.parameters() if p.requires_grad], 1e-5)

    def step() -> None:
        adapted(batch, labels=batch, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return measure.training_speed(step, tokens.size)


def llama_cpp_speeds(programs: Path, model: Any, kind: str, length: int, new_tokens: int) -> Speeds:
    """For an unquantized Llama model of mlx-lm's. `kind` is one of llama.cpp's types."""

    def run(program: str, *arguments: object) -> str:
        command = [str(part) for part in (programs / program, *arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    with tempfile.TemporaryDirectory() as folder:
        wide, narrow = Path(folder, "wide.gguf"), Path(folder, "narrow.gguf")
        _save_for_timing(model, wide)
        run("llama-quantize", "--pure", wide, narrow, kind)
        usual = ["-m", narrow, "-t", thread_count(), "-fa", 1, "-r", measure.ROUNDS, "-o", "json"]
        tests = ["-p", length, "-n", 0], ["-p", 0, "-n", new_tokens, "-d", length]
        reports = [json.loads(run("llama-bench", *usual, *test))[0] for test in tests]
    return Speeds(*(float(np.median(report["samples_ts"])) for report in reports))


def _save_for_timing(model: Any, path: Path) -> None:
    """With no tokenizer, and with queries and keys in MLX's order, so it would write nonsense."""
    import gguf

    sizes, writer = model.args, gguf.GGUFWriter(path, "llama")
    settings = {
        "tokenizer_model": "no_vocab",
        "vocab_size": sizes.vocab_size,
        "context_length": sizes.max_position_embeddings,
        "block_count": sizes.num_hidden_layers,
        "embedding_length": sizes.hidden_size,
        "feed_forward_length": sizes.intermediate_size,
        "head_count": sizes.num_attention_heads,
        "head_count_kv": sizes.num_key_value_heads,
        "layer_norm_rms_eps": sizes.rms_norm_eps,
    }
    for key, value in settings.items():
        getattr(writer, f"add_{key}")(value)
    theirs = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, sizes.num_hidden_layers)
    for name, weight in dict(tree_flatten(model.parameters())).items():
        writer.add_tensor(theirs.get_name(name, (".weight",)), np.array(weight.astype(mx.float32)))
    for part in ("header", "kv_data", "tensors"):
        getattr(writer, f"write_{part}_to_file")()
    writer.close()
