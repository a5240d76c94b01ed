"""Two rings, which k-means cuts in half and DBSCAN tells apart. Writes two_rings.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import make_circles

from densescan import DBSCAN

rings, _ = make_circles(3000, factor=0.45, noise=0.04, random_state=0)
X = np.vstack([rings, np.random.default_rng(0).uniform(-1.3, 1.3, (120, 2))])
models = {"k-means": KMeans(2, random_state=0), "DBSCAN": DBSCAN(eps=0.08, min_samples=8)}

figure, panels = plt.subplots(1, 2, figsize=(8, 4.2), layout="constrained")
for panel, (name, model) in zip(panels, models.items(), strict=True):
    labels = model.fit_predict(X)
    colours = ["0.7" if label < 0 else f"C{label}" for label in labels]
    panel.scatter(*X.T, c=colours, s=6, linewidths=0)
    panel.set(title=name, aspect="equal", xticks=[], yticks=[])
    print(f"{name}: {labels.max() + 1} clusters, {(labels < 0).sum()} noise points")
figure.savefig("two_rings.png", dpi=90)
