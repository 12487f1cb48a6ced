"""Finds defects, after training on good pictures alone.

tpugan-train --experiment=anomaly_ae --data=GOOD_PICTURES
tpugan-eval --model_dir=runs/anomaly_ae --data=FOLDER_OF_CLASSES --normal=CLASS

It reconstructs ResNet-18's features. Pictures are stretched to a square, so that no edge is cut off with its defect.
A fifth of them is held out to choose the threshold, each with its near-duplicates.
Without --data it trains on toy faces.
"""

from tpugan import Data, Experiment, FeatureAutoencoder
from tpugan.optimizers import Adam, CosineDecay

steps = 1000

experiment = Experiment(
    FeatureAutoencoder(
        code_size=128, noise=0.5, peaks=8, optimizer=Adam(CosineDecay(3e-3, steps, warmup=50), beta2=0.99)
    ),
    Data(
        "toy_faces:300", size=(224, 224), channels=3, resize="stretch", validation=0.2, group_duplicates=True
    ),
    batch_size=8,
    steps=steps,
    validate_every=500,
    checkpoint_every=500,
)
