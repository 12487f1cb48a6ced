"""Asks an independent classifier whether a conditional model draws the class asked for.

python benchmarks/class_accuracy.py --run=runs/fashion_cgan --features=runs/lenet
python benchmarks/class_accuracy.py --run=runs/photo_cgan --features=dinov2_98px --known=2000 --count=500

The classifier is a logistic regression on the features of real training pictures. Samples get the labels of the
held-out pictures, which are classified too.
"""

import argparse

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tpugan
from tpugan.evaluation.features import open_features
from tpugan.run.trained import TrainedRun


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", required=True)
    parser.add_argument("--checkpoint", default="latest")
    parser.add_argument("--features", required=True, help="as for tpugan-eval")
    parser.add_argument("--known", type=int, default=5000, help="the training pictures that it learns from")
    parser.add_argument("--count", type=int, default=2000)
    options = parser.parse_args()
    prepared, model = TrainedRun(options.run).data(), tpugan.load(options.run, options.checkpoint)
    extractor = open_features(options.features, trust_code=False)
    known, held_out = (
        next(prepared.read("train", options.known)),
        next(prepared.read("validation", options.count)),
    )
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    classifier.fit(extractor(known["image"])["features"], known["label"])
    labels = held_out["label"]
    samples = np.rint(255 * model.generate(label=labels)).astype(np.uint8)
    print(f"{len(labels)} pictures of {model.data.class_count} classes, at step {model.step}")
    for name, images in (("held-out pictures", held_out["image"]), ("samples", samples)):
        odds = classifier.predict_proba(extractor(images)["features"])
        is_right = classifier.classes_[np.argsort(-odds)[:, :5]] == labels[:, None]
        print(
            f"{name}: {is_right[:, 0].mean():.1%} of their class, {is_right.any(1).mean():.1%} in the top five"
        )


if __name__ == "__main__":
    main()
