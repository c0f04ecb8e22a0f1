"""Trains a block-sparse model on several ranks, each with its share of every batch.

    mlx.launch -n 2 examples/data_parallel.py weights.safetensors

One process, started with python, reaches the same weights.
"""

import sys

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optim

import mlx_kernels as mk

WIDTH, BATCH, STEPS = 96, 64, 30

world = mx.distributed.init()
# One seed gives every rank the same model, masks and batches.
mx.random.seed(0)
model = nn.Sequential(
    mk.nn.HadamardRotation(WIDTH),
    mk.nn.BlockSparseLinear(WIDTH, 128, density=0.5, block_size=16),
    nn.Tanh(),
    mk.nn.BlockSparseLinear(128, 16, density=0.75, block_size=16),
)
teacher = mx.random.normal((WIDTH, 16)) / WIDTH**0.5
optimizer = optim.SGD(0.5, momentum=0.8)
loss_and_gradients = nn.value_and_grad(model, lambda x: mk.mean(mx.square(model(x) - x @ teacher)))

for step in range(STEPS):
    batch = mx.random.normal((BATCH, WIDTH))
    loss, gradients = loss_and_gradients(batch[world.rank() :: world.size()])
    optimizer.update(model, nn.average_gradients(gradients))
    loss = mx.distributed.all_sum(loss) / world.size()
    mx.eval(model.parameters(), loss)
    if world.rank() == 0 and step % 10 == 9:
        print(f"{world.size()} ranks, step {step + 1}: loss {loss.item():.4f}")

if world.rank() == 0 and len(sys.argv) > 1:
    model.save_weights(sys.argv[1])
