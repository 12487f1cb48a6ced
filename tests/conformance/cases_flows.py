import numpy as np
import pandas as pd
from tiny import small_autoencoder
from using.runs import save_run

from tpugan import EMA, Data, RectifiedFlow
from tpugan.networks import FlowTransformer

SMALL = {"network": FlowTransformer(width=4, blocks=1, patch=3), "sampling_steps": 2}


def latent_flow(folder):
    """Layers that start at zero hold back those before them, so it takes more steps than others."""
    model = RectifiedFlow(
        autoencoder=save_run(folder / "run", small_autoencoder()), conditional=True, ema=EMA(0.5), **SMALL
    )
    data = Data("toy_faces:64", size=(8, 8), channels=3, label="hair", mirror=True)
    return {"model": model, "data": data, "learning_rate": 1.0, "steps": 8}


def table_flow(folder):
    random = np.random.RandomState(0)
    gain = random.lognormal(size=200).round(2) * (random.rand(200) < 0.5)
    rows = {"age": random.randint(20, 60, 200), "gain": gain, "town": random.choice(["a", "b", "c"], 200)}
    pd.DataFrame(rows).to_csv(folder / "rows.csv", index=False)
    model = RectifiedFlow(times="uniform", ema=None, **SMALL)
    return {
        "model": model,
        "data": Data(folder / "rows.csv", learn_label=True),
        "learning_rate": 0.5,
        "steps": 4,
    }


CASES = {"latent_flow": latent_flow, "table_flow": table_flow}
