from pretrained.resnet_by_hand import random_resnet

from tpugan import ConditionalGAN, Data
from tpugan.losses import LeastSquares
from tpugan.models import Pairing
from tpugan.networks import ModulatedGenerator, ProjectedDiscriminator
from tpugan.pretrained import Pretrained


def projected(folder):
    random_resnet(folder / "weights", stages=2)
    model = ConditionalGAN(
        generator=ModulatedGenerator(width=4),
        discriminator=ProjectedDiscriminator(Pretrained(weights_file=folder / "weights"), stages=2, width=2),
        pairing=Pairing(components=3, weight=1),
        loss=LeastSquares(),
        latent_size=4,
        joint=True,
    )
    data = Data("toy_faces:64", size=(10, 8), channels=3, label="hair")
    return {"model": model, "data": data, "steps": 2}


CASES = {"projected": projected}
