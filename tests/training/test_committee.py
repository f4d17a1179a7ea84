import numpy as np
import polars as pl
import pytest
from scipy import sparse

from labelwright import LabelwrightError
from labelwright.methods.selection import members
from labelwright.training.committee import Stack, fit_stack
from labelwright.training.committee.frozen import frozen, predicted


@pytest.fixture(autouse=True)
def _few_trees(monkeypatch):
    monkeypatch.setattr(members, "_TREES", 4)


@pytest.mark.parametrize("name", members.MEMBERS)
@pytest.mark.parametrize(("form", "classes"), [(np.asarray, [0, 1, 3]), (sparse.csr_array, [1, 2])])
def test_a_frozen_member_answers_as_the_fitted_one(name, form, classes):
    generator = np.random.default_rng(0)
    x = form(generator.normal(size=(80, 6)).clip(0).astype(np.float32))
    model = members.fit_member(name, x[:50], generator.choice(classes, 50))
    expected = members.beliefs(model, x, 4)
    assert predicted(frozen(name, model), x, 4) == pytest.approx(expected, abs=2e-3)


def test_nested_scores_do_not_flatter_labels_that_only_repeat_within_groups(tmp_path):
    generator = np.random.default_rng(0)
    x, labels = (
        generator.normal(size=(60, 5)).repeat(3, 0),
        generator.integers(2, size=60).repeat(3),
    )
    tuned = fit_stack(x, np.eye(2)[labels], ["linear", "extra-trees"], groups=np.arange(180) // 3)
    assert max(agrees.mean() for agrees in tuned.agrees.values()) < 0.7
    tuned.stack.save(tmp_path / "stack")
    assert Stack.load(tmp_path / "stack").predict_proba(x) == pytest.approx(
        tuned.stack.predict_proba(x)
    )


def test_train_stacks_the_members_that_can_learn_a_ring_and_pick_uses_them(project, tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 2))
    labels = np.where(np.hypot(*x.T) < 1.2, "in", "out")
    rows = pl.DataFrame({"id": range(400), "a": x[:, 0], "b": x[:, 1], "label": labels})
    parts = {"human": rows[:120], "gold": rows[120:200], None: rows[200:].drop("label")}
    for kind, part in parts.items():
        part.write_csv(tmp_path / f"{kind}.csv")
        project.add(tmp_path / f"{kind}.csv", as_=kind)
    result = project.train(model="committee")
    by_name = {member.name: member for member in result.members}
    assert result.accuracy > 0.9
    assert by_name["linear"].agreement.high < by_name["stack"].agreement.low
    assert by_name["linear"].weight < by_name["kernel"].weight
    picked = list(map(int, project.pick(10, strategy="margin").items))
    assert abs(np.hypot(*x[picked].T) - 1.2).max() < 0.3
    with pytest.raises(LabelwrightError, match="--loss is for the network"):
        project.train(model="forest", loss="mae")
