"""The exact search beside the approximate one, on embeddings of growing number."""

from functools import partial

from benchmarks import inputs
from benchmarks.harness import OURS, Job
from benchmarks.suites.dbscan import ours


def rand_index(ours, theirs):
    from sklearn.metrics import adjusted_rand_score

    return f"ARI {adjusted_rand_score(ours, theirs):.4f}"


fit = partial(ours, 0.28, 5, metric="cosine")
JOBS = [
    Job(
        f"topics384-{n // 1000}k",
        partial(inputs.topics, n=n, width=384),
        {OURS: fit, "hnsw": partial(fit, algorithm="hnsw")},
        "hnsw",
        rand_index,
    )
    for n in (50_000, 200_000, 500_000)
]
