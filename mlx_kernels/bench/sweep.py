"""Times random calls that nobody tuned against stock MLX, and lists the worst first.

python -m mlx_kernels.bench.sweep [--seed N]
"""

import argparse
import math
from collections.abc import Callable, Sequence

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench import command, plots, suite
from mlx_kernels.bench.job import STOCK, Inputs, Job, Op, dtype_name, with_gradients
from mlx_kernels.bench.measure import gap_to_stock
from mlx_kernels.bench.random_calls import FAMILIES, Call

INTERFACES = ("plain", "plain", "compiled", "grad", "vmap", "patched")
# Each has the values of its argument, in another layout.
VIEWS: dict[str, Op] = {
    "dense": lambda x: x,
    "transposed": lambda x: mx.contiguous(x.swapaxes(-1, -2)).swapaxes(-1, -2),
    "sliced": lambda x: mx.concatenate([x[..., :1], x, x[..., :2]], -1)[..., 1 : x.shape[-1] + 1],
    "every other row": lambda x: mx.repeat(x, 2, 0)[::2],
}


def draw(rng: np.random.Generator, interfaces: Sequence[str] = INTERFACES) -> Job:
    size = int(2 ** rng.uniform(8, 25 if on_gpu() else 21))
    call = FAMILIES[rng.integers(len(FAMILIES))](rng, size)
    view = str(rng.choice(["dense", "dense", *VIEWS]))
    view = "dense" if view in call.lacks else view
    if not (offered := [name for name in interfaces if name not in call.lacks]):
        return draw(rng, interfaces)
    interface = str(rng.choice(offered))
    shape = (2, *call.shape) if interface == "vmap" else call.shape

    def make_inputs() -> Inputs:
        parts = 1 + (call.dtype == mx.complex64)
        x = mx.random.normal((*shape[:-1], parts * shape[-1]))
        return (VIEWS[view](x.view(call.dtype) if parts == 2 else x.astype(call.dtype)),)

    ours, stock = _through(interface, call)

    def error(y: mx.array, x: mx.array) -> float:
        if call.name.startswith("irfft"):
            # On CUDA it uses the imaginary parts that it should ignore.
            y = ours(x := x.real.astype(mx.complex64))
        return gap_to_stock(y, stock(x.astype(mx.result_type(x, mx.float32))))

    traffic = math.prod(shape) * call.dtype.size * call.traffic * (2 if interface == "grad" else 1)
    sizes = " x ".join(map(str, call.shape))
    name = f"{call.name}, {dtype_name(call.dtype)} {sizes}, {view}, {interface}"
    variants = () if on_gpu() else tuple(mk.simd_variants()[1:2])
    floor = max(int(traffic), 64)
    return Job("Sweep", name, make_inputs, ours, error, {STOCK: stock}, {}, floor, 4, variants)


def _through(interface: str, call: Call) -> tuple[Op, Op]:
    if interface == "patched":
        with mk.patch():
            return call.bind_stock(), call.stock
    wrappers: dict[str, Callable[[Op], Op]] = {
        "plain": lambda op: op,
        "compiled": mx.compile,
        "grad": with_gradients,
        "vmap": mx.vmap,
    }
    return wrappers[interface](call.ours), wrappers[interface](call.stock)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m mlx_kernels.bench.sweep", description=__doc__)
    parser.add_argument("--interface", choices=sorted(set(INTERFACES)), help="draw only this one")
    options = command.parse_draws(parser, "calls to draw", 100)
    interfaces = [options.interface] if options.interface else INTERFACES
    jobs = [
        draw(np.random.default_rng([options.seed, number]), interfaces)
        for number in range(options.count)
    ]
    results = suite.run(jobs, rounds=3)
    results.sort(key=lambda result: (result.correct, result.speedup(STOCK)))
    return command.finish(results, options, plots.speedups)


if __name__ == "__main__":
    raise SystemExit(main())
