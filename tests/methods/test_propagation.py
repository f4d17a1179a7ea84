import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_moons
from sklearn.semi_supervised import LabelSpreading

from labelwright.core.errors import LabelwrightError
from labelwright.methods import neighbours
from labelwright.methods.graphs import neighbour_graph, row_hashes
from labelwright.methods.neighbours import approximate_nearest, nearest
from labelwright.methods.propagation import label_errors, propagate


def clusters(count, each, width=8):
    rng, truth = np.random.default_rng(0), np.arange(count * each) % count
    return rng.normal(size=(count, width))[truth] * 10 + rng.normal(size=(len(truth), width)), truth


def first(count, truth):
    return np.where(np.arange(len(truth)) < count, truth, -1)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_neighbours_are_exact_across_tiles(metric, form, monkeypatch):
    monkeypatch.setattr(neighbours, "_TILE", 49)
    points = np.random.default_rng(0).normal(size=(296, 6))
    order = cdist(points, points, metric).argsort(axis=1)
    assert (nearest(form(points), 5, metric=metric).indices == order[:, 1:6]).all()
    assert (
        nearest(form(points), 5, form(points[:60]), metric=metric).indices == order[:60, :5]
    ).all()
    assert nearest(form(points[:3]), 5, metric=metric).indices.shape == (3, 2)


def test_distances_survive_a_far_origin():
    found = nearest(1e5 + np.array([[0.0], [1], [3]]), 1, metric="euclidean")
    np.testing.assert_allclose(found.distance[:, 0], [1, 1, 2], atol=1e-3)


@pytest.mark.parametrize("k", [5, 40])
def test_the_search_by_cells_knows_its_recall(k):
    points = np.random.default_rng(0).uniform(size=(4000, 3))
    found = approximate_nearest(points, k, metric="euclidean", exact_up_to=0)
    exact = nearest(points, k, metric="euclidean").indices
    recall = (found.indices[:, :, None] == exact[:, None]).any(axis=2).mean()
    assert 0.97 < recall < 1 and found.recall == pytest.approx(recall, abs=0.01)
    assert (np.diff(np.sort(found.indices)) > 0).all()
    assert (found.indices != np.arange(4000)[:, None]).all()


def test_rows_with_no_clusters_are_searched_exactly():
    points = np.random.default_rng(0).normal(size=(900, 64))
    assert (
        approximate_nearest(points, 5, exact_up_to=0).indices == nearest(points, 5).indices
    ).all()


def test_many_rows_with_no_clusters_get_a_bounded_search_that_states_its_recall(monkeypatch):
    monkeypatch.setattr(neighbours, "_MOST_CANDIDATES", 200)
    points = np.random.default_rng(0).normal(size=(900, 64))
    found, exact = approximate_nearest(points, 5, exact_up_to=0), nearest(points, 5).indices
    recall = (found.indices[:, :, None] == exact[:, None]).any(axis=2).mean()
    assert 0.3 < recall < 0.9 and found.recall == pytest.approx(recall, abs=0.02)


def test_the_graph_has_the_stated_weights():
    points = np.random.default_rng(0).uniform(size=(6, 4))
    graph = neighbour_graph(points, temperature=0.1)
    weights = np.exp((1 - cdist(points, points, "cosine")) / 0.1) * (1 - np.eye(6))
    expected = weights / np.sqrt(np.outer(*[weights.sum(axis=1)] * 2))
    np.testing.assert_allclose(
        (graph.nodes @ graph.edges @ graph.nodes.T).toarray(), expected, 1e-4
    )


def test_rows_of_small_whole_numbers_get_different_hashes():
    rows = np.indices((4,) * 7, np.float32).reshape(7, -1).T - 1
    assert len(set(row_hashes(rows))) == len(rows)
    assert (row_hashes(sparse.csr_array(rows)) == row_hashes(rows)).all()


def test_two_labels_follow_the_shape_of_the_data():
    points, truth = make_moons(400, noise=0.05, random_state=0)
    given = np.full(400, -1)
    given[[truth.argmin(), truth.argmax()]] = 0, 1
    found = propagate(neighbour_graph(points, metric="euclidean"), given)
    assert (found.labels == truth).mean() > 0.98
    assert (found.probabilities[given >= 0].max(axis=1) == 1).all()
    assert found.probabilities[given < 0].max() < 0.7  # Nothing has tested it.


def test_digits_with_fifty_labels():
    pixels, truth = load_digits(return_X_y=True)
    found = propagate(pixels, given := first(50, truth))
    peer = LabelSpreading("knn", alpha=0.9, max_iter=200).fit(pixels, given).transduction_
    accuracy = (found.labels == truth)[50:].mean()
    assert accuracy >= (peer == truth)[50:].mean() > 0.8
    assert found.probabilities[50:].max(axis=1).mean() == pytest.approx(accuracy, abs=0.1)


def test_it_abstains_where_no_label_reaches():
    points, truth = clusters(3, 40)
    given = np.where(truth < 2, first(9, truth), -1)
    found = propagate(np.vstack([points, np.zeros(8)]), [*given, -1])
    assert found.labels.tolist() == [*np.where(truth < 2, truth, -1), -1]
    assert np.isnan(found.probabilities[-1]).all()


def test_many_copies_of_a_row_do_not_cut_it_off():
    points, truth = clusters(2, 30)
    copies = np.r_[np.arange(60), [50] * 100]
    assert (propagate(points[copies], first(4, truth[copies])).labels == truth[copies]).all()


def test_guests_take_labels_and_change_nothing():
    points, truth = clusters(2, 40)
    members = np.arange(80) % 5 != 4
    given = first(4, truth)
    found = propagate(neighbour_graph(points, members=members), given)
    assert (found.labels == truth).all()
    np.testing.assert_allclose(
        found.probabilities[members], propagate(points[members], given[members]).probabilities, 1e-5
    )
    with pytest.raises(LabelwrightError, match="not a member"):
        propagate(neighbour_graph(points, members=members), truth)


def test_wrong_labels_are_found_unless_their_group_vouches_for_them():
    points, truth = clusters(3, 60)
    given = truth.copy()
    given[[3, 50, 100]] = (truth[[3, 50, 100]] + 1) % 3
    errors = label_errors(propagate(points, given), given)
    assert sorted(errors.ranking()) == [3, 50, 100]
    assert (errors.suggested[errors.flagged] == truth[errors.flagged]).all()
    twice, groups = np.tile(given, 2), np.tile(np.arange(180), 2)
    found = propagate(np.tile(points, (2, 1)), twice, groups=groups)
    assert sorted(label_errors(found, twice).ranking()) == [3, 50, 100, 183, 230, 280]


@pytest.mark.parametrize(
    ("points", "labels", "message"),
    [
        ([[1, 2], [2, 1]], [0, -1], "two classes"),
        ([[1, 2], [2, 1]], [0], "1 labels for 2"),
        ([[1, np.nan], [2, 1]], [0, 1], "missing"),
        (np.empty((0, 2)), [], "no rows"),
    ],
)
def test_bad_input(points, labels, message):
    with pytest.raises(LabelwrightError, match=message):
        propagate(points, labels)


def test_equal_rows_with_two_labels_are_a_tie():
    np.testing.assert_allclose(propagate(np.ones((3, 2)), [0, 1, -1]).probabilities[2], 0.5, 1e-6)
