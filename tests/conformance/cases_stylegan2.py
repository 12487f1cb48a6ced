from tpugan import Data, StyleGAN2
from tpugan.networks import StyleGAN2Discriminator, StyleGAN2Generator
from tpugan.penalties import R1

CASES = {
    # Each of the two groups of the minibatch deviation spans both replicas. No penalty is lazy, which would
    # double the tracing.
    "stylegan2": {
        "model": StyleGAN2(
            generator=StyleGAN2Generator(width=4, mapping_layers=1, style_size=4, constant_noise=False),
            discriminator=StyleGAN2Discriminator(width=4, mapping_layers=1),
            latent_size=4,
            conditional=True,
            penalties=[R1()],
            path_length_every=1,
            joint=True,
        ),
        "data": Data("toy_faces:64", size=(8, 8), channels=3, label="hair"),
    },
}
