"""A small class-conditional GAN on Fashion-MNIST, for a few minutes of a CPU.

tpugan-train --experiment=fashion_cgan

It is `fashion_gan` with labels: a projection discriminator, and AC-GAN's classifier beside it. The classifier keeps
similar classes apart, such as coats and pullovers. A higher weight gives fewer mix-ups, and less varied samples.
"""

from tpugan.experiments import fashion_gan

from tpugan import ConditionalGAN, Experiment

experiment = Experiment(
    ConditionalGAN(**fashion_gan.experiment.model.settings(), classifier=1.0),
    fashion_gan.experiment.data,
    batch_size=32,
    steps=4500,
    validate_every=1500,
    checkpoint_every=1500,
)
