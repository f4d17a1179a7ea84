import numpy as np

from labelwright.methods.neighbours import nearest
from labelwright.training.byol import learn_adapter


def test_the_adapter_shrinks_what_differs_between_views():
    rng, truth = np.random.default_rng(0), np.arange(300) % 6
    lasting = np.eye(6)[truth][:, None] + rng.normal(0, 0.1, (300, 1, 6))
    views = np.concatenate([lasting.repeat(4, axis=1), rng.normal(size=(300, 4, 10))], axis=2)
    adapter = learn_adapter(views)

    def purity(features):
        return (truth[nearest(features, 5).indices] == truth[:, None]).mean()

    assert purity(views[:, 0] @ adapter[:, :-1].T + adapter[:, -1]) > purity(views[:, 0]) + 0.1
