"""A bare loop that fine-tunes the decoder of diffusers' AutoencoderKL with a squared error and fused Adam.

Its first argument is the layout of the tensors: `contiguous_format`, as diffusers ships, or `channels_last`.
"""

import itertools
import sys

import torch
from diffusers import AutoencoderKL
from protocol import arguments, time_steps
from torch.nn.functional import mse_loss

layout, options = getattr(torch, sys.argv.pop(1)), arguments()
autoencoder = AutoencoderKL.from_pretrained(options.model).to(memory_format=layout).requires_grad_(False)
trained = [*autoencoder.post_quant_conv.parameters(), *autoencoder.decoder.parameters()]
adam = torch.optim.Adam([weight.requires_grad_() for weight in trained], 4e-5, fused=True)
batches = itertools.cycle(torch.from_numpy(options.images).permute(0, 3, 1, 2).split(options.batch_size))


def step() -> float:
    images = (next(batches) / 127.5 - 1).contiguous(memory_format=layout)
    with torch.no_grad():
        code = autoencoder.encode(images).latent_dist.sample()
    loss = mse_loss(autoencoder.decode(code).sample, images)
    adam.zero_grad()
    loss.backward()
    adam.step()
    return loss.item()


time_steps(step, options)
