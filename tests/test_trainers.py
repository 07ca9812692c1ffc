"""What SoftmaxSGD and SoftmaxMLP do around the step loop."""

import pickle

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from estimators import fitted_scores
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastsoftmax as fs

X, y = reference.blobs(230, 7, 4)
WORDS = np.array(["ant", "bee", "cat", "dog"])


@pytest.fixture(params=[fs.SoftmaxSGD(), fs.SoftmaxMLP((12,))], ids=["sgd", "mlp"])
def trainer(request):
    return clone(request.param).set_params(epochs=5, random_state=0)


@pytest.mark.parametrize(
    ("settings", "steps", "epochs"),
    [
        ({"epochs": 4}, 12, 4),
        ({"epochs": 4, "batch_size": None}, 4, 4),
        ({"epochs": 4, "batch_size": 10**12}, 4, 4),
        ({"epochs": 1, "max_steps": 7}, 7, 3),
        ({"epochs": np.uint8(100), "batch_size": np.uint8(100)}, 300, 100),
        ({"epochs": 0}, 0, 0),
    ],
)
def test_length_of_a_fit(trainer, settings, steps, epochs):
    trainer.set_params(**settings).fit(X, y)
    assert (trainer.n_steps_, trainer.n_iter_, len(trainer.loss_curve_)) == (steps, epochs, epochs)


@pytest.mark.parametrize(
    ("init", "mean", "deviation"),
    [("zeros", 0, 0), ("uniform", 0.5, 12**-0.5), ("normal", 0, 0.01)],
)
def test_first_weights(init, mean, deviation):
    model = fs.SoftmaxSGD(init=init, learning_rate=1, max_steps=0, random_state=0)
    model.fit(*reference.blobs(10, 1000, 10))
    assert_allclose([model.coef_.mean(), model.coef_.std()], [mean, deviation], atol=deviation / 20)
    assert not model.intercept_.any()


def test_layers_lie_as_in_scikit_learn():
    model = fs.SoftmaxMLP((300, 5), learning_rate=1, max_steps=0, random_state=0).fit(X, y)
    assert [weights.shape for weights in model.coefs_] == [(7, 300), (300, 5), (5, 4)]
    assert [values.shape for values in model.intercepts_] == [(300,), (5,), (4,)]
    assert_allclose([w.var() for w in model.coefs_[:2]], [2 / 7, 2 / 300], rtol=0.15)
    model.set_params(hidden_layer_sizes=9, learning_rate="auto", max_steps=20).fit(X, y)
    expected = reference.activations(X, model.coefs_, model.intercepts_)[1]
    assert_allclose(model.decision_function(X), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [("constant", [1, 1, 1]), ("linear", [1, 2 / 3, 1 / 3]), ("cosine", [1, 0.75, 0.25])],
)
def test_schedules_scale_each_step(schedule, factors):
    model = fs.SoftmaxSGD(learning_rate=0.5, schedule=schedule, batch_size=None, epochs=3)
    W, b = np.zeros((7, 4)), np.zeros(4)
    for factor in factors:
        slopes = reference.gradients(X, np.eye(4)[y], [W], [b])
        W, b = W - 0.5 * factor * slopes[0], b - 0.5 * factor * slopes[1]
    assert_allclose(model.fit(X, y).coef_, W.T, atol=1e-12)


@pytest.mark.parametrize("rows", [50, 40_000])
def test_a_shuffled_epoch_meets_each_row_once(rows):
    # At a tiny rate, each row adds the same amount to its own feature's weight.
    model = fs.SoftmaxSGD(learning_rate=1e-9, batch_size=10, epochs=3, fit_intercept=False)
    model.fit(sp.identity(rows, format="csr"), np.arange(rows) % 2)
    assert_allclose(np.abs(model.coef_), 3 * 1e-9 / 10 / 2, rtol=1e-6)


@pytest.mark.parametrize("seed", [int, np.random.RandomState, np.random.default_rng])
@pytest.mark.parametrize("n_threads", [1, 2])
def test_the_seed_decides_every_bit(trainer, seed, n_threads):
    data = reference.blobs(300, 800, 10)
    first, again, other = (
        fitted_scores(trainer.set_params(random_state=seed(number), n_threads=n_threads), *data)
        for number in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_history_holds_the_penalised_loss(loss, form):
    model = fs.SoftmaxSGD(loss=loss, batch_size=None, l2=0.1, learning_rate=0.3, epochs=5)
    weights = 1.0 + y
    coef, intercept = model.fit(form(X), y, weights).coef_, model.intercept_
    expected = reference.mean_loss(X, np.eye(4)[y], [coef.T], [intercept], loss, weights)
    history = model.set_params(epochs=6).fit(form(X), y, weights).history_
    assert list(history) == ["loss"]
    assert history["loss"][-1] == pytest.approx(expected + 0.05 * (coef**2).sum())


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_only_the_ratios_of_weights_matter(trainer, unit):
    single, weights = X.astype(np.float32), 1.0 + y
    expected = fitted_scores(trainer, single, y, weights)
    assert_allclose(fitted_scores(trainer, single, y, unit * weights), expected, atol=1e-3)


def test_class_weight_is_a_weight_for_each_row(trainer):
    expected = fitted_scores(trainer, X, y, np.where(y == 1, 5.0, 1.0))
    found = fitted_scores(trainer.set_params(class_weight={"bee": 5}), X, WORDS[y])
    assert_allclose(found, expected)


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
def test_soft_labels_are_learnt(trainer, loss):
    teacher = fs.softmax(X[:, :3] / 2)
    trainer.set_params(loss=loss, epochs=300).fit(X, teacher)
    assert np.abs(trainer.predict_proba(X) - teacher).mean() < 0.01


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam"])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_partial_fits_continue_one_fit_even_through_pickle(trainer, optimizer, form):
    trainer.set_params(optimizer=optimizer, learning_rate=0.05, shuffle=False, l2=0.01, epochs=2)
    expected = fitted_scores(trainer, form(X), y)
    for start in (0, 100, 200) * 2:
        trainer.partial_fit(form(X[start : start + 100]), y[start : start + 100], range(4))
        trainer = pickle.loads(pickle.dumps(trainer))
    assert_allclose(trainer.decision_function(X), expected, atol=1e-10)
    assert (trainer.n_steps_, len(trainer.loss_curve_)) == (6, 6)


@pytest.mark.parametrize("chunk", [1, 23])
def test_partial_fit_learns_a_stream_of_raw_rows(trainer, chunk):
    raw = X * np.logspace(-3, 3, 7) + 50
    best = clone(trainer).set_params(epochs=30).fit(raw, y).score(raw, y)
    for start in [*range(0, len(X), chunk)] * (2 if chunk == 1 else 8):
        trainer.partial_fit(raw[start : start + chunk], WORDS[y[start : start + chunk]], WORDS)
    assert trainer.score(raw, WORDS[y]) > best - 0.1


@pytest.mark.parametrize(("first", "then"), [(0.002, "auto"), ("auto", 1e-5)])
def test_partial_fit_keeps_the_model_when_the_rate_changes_kind(trainer, first, then):
    raw = 20 * X + 5
    before = trainer.set_params(learning_rate=first, epochs=100).fit(raw, y).predict_proba(raw)
    trainer.set_params(learning_rate=then, batch_size=None).partial_fit(raw, y)
    assert np.abs(trainer.predict_proba(raw) - before).mean() < 0.03


def test_partial_fit_refuses_and_loses_nothing(trainer):
    with pytest.raises(ValueError, match="classes must be passed"):
        trainer.partial_fit(X, y)
    with pytest.raises(ValueError, match="sorted"):
        trainer.partial_fit(X, np.eye(4)[y], WORDS[::-1])
    before = pickle.dumps(trainer.partial_fit(X, y, range(4)))
    for arguments, message in [
        ((X, y + 1), "y is 4 in row"),
        ((X, y, range(5)), "not the same"),
        ((X[:, 1:], y), "6 features"),
        ((np.r_[X, X * np.nan], np.r_[y, y]), "NaN in row 230"),
        ((X, np.eye(5)[y]), "5 columns for 4 classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            trainer.partial_fit(*arguments)
        assert pickle.dumps(trainer) == before


def test_a_partial_fit_that_fails_at_its_end_leaves_no_history(trainer):
    trainer.partial_fit(X, y, range(4)).set_params(callback=lambda model: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        trainer.partial_fit(X, y)
    assert (trainer.n_steps_, len(trainer.loss_curve_)) == (3, 1)


def test_own_validation_rows_are_scored_each_epoch(trainer):
    scores, weights = [], 1.0 + y[150:]
    trainer.set_params(callback=lambda model: scores.append(model.score(X[150:], y[150:], weights)))
    trainer.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:], sample_weight_val=weights)
    assert len(scores) == 5
    assert_allclose(trainer.history_["validation_score"], scores)


def test_early_stopping_keeps_the_best_epoch(trainer):
    trainer.set_params(early_stopping=True, n_iter_no_change=3, epochs=500)
    trainer.fit(X[:150], WORDS[y[:150]], X_val=X[150:], y_val=WORDS[y[150:]])
    scores = trainer.history_["validation_score"]
    assert trainer.n_iter_ == len(scores) == np.argmax(scores) + 4
    assert trainer.score(X[150:], WORDS[y[150:]]) == pytest.approx(max(scores))


@pytest.mark.parametrize("labels", [WORDS[y], np.r_[["eel"], WORDS[y[1:]]], np.eye(4)[y]])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_early_stopping_on_a_fraction(trainer, labels, form):
    trainer.set_params(early_stopping=True, validation_fraction=0.2, epochs=500, batch_size=23)
    trainer.fit(form(X), labels)
    assert 10 < trainer.n_iter_ < 500
    assert trainer.n_steps_ == 8 * trainer.n_iter_
    assert max(trainer.history_["validation_score"]) > 0.6


def test_held_out_rows_are_not_trained_on():
    model = fs.SoftmaxSGD(early_stopping=True, validation_fraction=0.25, learning_rate=1, epochs=3)
    assert model.fit(np.eye(40), np.arange(40) % 2).coef_.any(axis=0).sum() == 30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X_val": X}, "X_val and y_val"),
        ({"sample_weight_val": np.ones(230)}, "X_val and y_val"),
        ({"X_val": X * np.nan, "y_val": y}, "X_val contains NaN in row 0"),
        ({"X_val": X[:, 1:], "y_val": y}, "X_val.*6 features"),
        ({"X_val": X, "y_val": y + 1}, "y_val is 4"),
    ],
)
def test_bad_validation_rows(trainer, arguments, message):
    with pytest.raises(ValueError, match=message):
        trainer.fit(X, y, **arguments)


def test_a_callback_sees_chosen_steps_and_changes_nothing(trainer):
    trainer.set_params(learning_rate=0.05)
    seen, plain = {}, clone(trainer)
    trainer.set_params(
        callback=lambda model: seen.update({model.n_steps_: model.decision_function(X)}),
        callback_steps=[7, 0, 2, 15, 99],
    )
    assert_array_equal(fitted_scores(trainer, X, y), fitted_scores(plain, X, y))
    assert list(seen) == [0, 2, 7, 15]
    for steps, scores in seen.items():
        assert_allclose(scores, fitted_scores(plain.set_params(max_steps=steps), X, y))


def test_a_callback_ends_training(trainer):
    assert trainer.set_params(callback=lambda model: model.n_iter_ == 2).fit(X, y).n_steps_ == 6


def test_only_verbose_shows_progress(trainer, capsys):
    trainer.fit(X, y)
    assert capsys.readouterr() == ("", "")
    trainer.set_params(verbose=True).fit(X, y)
    shown = capsys.readouterr().err
    assert "15/15" in shown
    assert "loss=" in shown


@pytest.mark.parametrize("form", [np.float32, np.float64, sp.csr_array])
@pytest.mark.parametrize("n_threads", [1, 2])
def test_overflow_names_the_step_and_a_remedy(trainer, form, n_threads):
    wide, labels = reference.blobs(200, 800, 10)
    trainer.set_params(optimizer="sgd", learning_rate=1e12, l2=1, epochs=50, n_threads=n_threads)
    with pytest.raises(ValueError, match=r"overflowed at step \d+\. Lower learning_rate"):
        trainer.fit(form(wide), labels)
    assert not hasattr(trainer, "classes_")


def test_overflow_in_the_last_step_is_found():
    with pytest.raises(ValueError, match="overflowed at step 1"):
        fs.SoftmaxSGD(learning_rate=1e38, max_steps=1).fit(np.float32(1e5 * X), y)


def test_nan_is_found_in_a_row_that_no_step_meets(trainer):
    trainer.set_params(learning_rate=0.1, max_steps=1, shuffle=False)
    with pytest.raises(ValueError, match="NaN in row 229"):
        trainer.fit(np.r_[X[:-1], X[-1:] * np.nan], y)


BAD_SETTINGS = {
    "loss": ["hinge", None],
    "optimizer": ["lbfgs"],
    "learning_rate": [0, -1, np.nan, np.inf, "fast", None],
    "schedule": ["step"],
    "batch_size": [0, 2.5, "auto"],
    "epochs": [-1, 1.5],
    "max_steps": [-1],
    "l2": [-1, np.nan],
    "shuffle": ["no"],
    "init": ["xavier"],
    "momentum": [1],
    "beta_2": [1],
    "epsilon": [0],
    "validation_fraction": [0, 1],
    "n_iter_no_change": [0],
    "callback": [3],
    "callback_steps": [[-1], 5],
    "random_state": [-1, "seed"],
    "hidden_layer_sizes": [0, (4, 2.5), "wide"],
}


@pytest.mark.parametrize("name", BAD_SETTINGS)
def test_bad_settings_are_named(name):
    for value in BAD_SETTINGS[name]:
        with pytest.raises(ValueError, match=name):
            fs.SoftmaxMLP(**{name: value}).fit(X, y)
