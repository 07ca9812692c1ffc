"""The exact solver's parts, each against plain NumPy."""

import math
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import rel_entr, softmax

from fastsoftmax._kernels.data.sampling import draw_rows
from fastsoftmax._kernels.newton.class_model import ClassModel
from fastsoftmax._kernels.newton.dense import add_hessian, relative_changes
from fastsoftmax._kernels.newton.head_hessian import HeadHessian
from fastsoftmax._kernels.newton.leverage import diagonal_leverage
from fastsoftmax._kernels.runtime.threads import serial_blas
from fastsoftmax.data.dataset import ArrayDataset
from fastsoftmax.data.labels import checked_labels
from fastsoftmax.data.passes import PassSettings
from fastsoftmax.data.scaling import Standardisation, score_of
from fastsoftmax.penalties import PenaltyShape
from fastsoftmax.solvers.newton.cg import Ending, conjugate_gradients
from fastsoftmax.solvers.newton.line_search import line_search
from fastsoftmax.solvers.newton.objective import Step
from fastsoftmax.solvers.newton.parametrisations.by_class import ColumnsByClass
from fastsoftmax.solvers.newton.preconditioners.blocks import Blocks
from fastsoftmax.solvers.newton.preconditioners.clusters import weakly_linked
from fastsoftmax.solvers.newton.preconditioners.loud_block import whitening
from fastsoftmax.solvers.newton.preconditioners.woodbury import with_heavy_rows
from fastsoftmax.solvers.newton.secants import Secants

FLOAT64 = np.dtype(float)


@pytest.fixture(autouse=True)
def _serial_blas():
    with serial_blas:
        yield


def setting(classes=4, form=np.asarray, loss="cross_entropy", heads=False, rows=300, moves=True):
    """Passes over weighted rows with offsets, and the same model's parts in NumPy. Unless the
    model `moves` with the rows, it has only intercepts."""
    rng = np.random.default_rng(0)
    X, y = reference.blobs(rows, 9, classes, density=0.6)
    weights, offset = rng.exponential(size=rows), rng.normal(size=(rows, classes))
    units = Standardisation(X.mean(axis=0), 2.0 ** rng.integers(-2, 2, 9))
    settings = PassSettings(units, FLOAT64, loss, np.arange(classes), 1 / weights.sum(), heads)
    offset = offset if moves else 0
    data = ArrayDataset(form(X), checked_labels(y, rows, weights), offset if moves else None)
    passes, coef = data.passes(settings), rng.normal(size=(10, settings.outputs))
    coef[:-1] *= moves
    evaluation = passes.evaluate(coef)
    Z = np.c_[(X - units.shift) * units.scale, np.ones(rows)]
    scores = Z @ coef if classes > 2 else np.c_[np.zeros(rows), Z @ coef]
    return SimpleNamespace(
        data=data,
        passes=passes,
        coef=coef,
        evaluation=evaluation,
        sample=passes.sample(evaluation, np.inf, 0, FLOAT64),
        Z=Z,
        y=y,
        p=softmax(scores + offset, axis=1),
        shares=weights / weights.sum(),
        direction=rng.normal(size=coef.shape),
    )


def product_of(hessian, direction):
    hessian.product(direction, out := np.empty_like(direction))
    return out


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 4, 40])
def test_the_hessian_is_the_derivative_of_the_gradient(isa, classes, form, loss):
    s = setting(classes, form, loss)
    after, before = (s.passes.evaluate(s.coef + h * s.direction).gradient for h in (1e-5, -1e-5))
    expected = (after - before) / 2e-5
    assert_allclose(product_of(s.sample.hessian(s.coef, 2), s.direction), expected, atol=1e-8)
    assert_allclose(s.passes.hessian_product(s.coef, s.direction), expected, atol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("classes", "rows"), [(2, 257), (5, 2500)])
def test_passes_by_class_agree_with_those_by_row(isa, classes, rows, form):
    s = setting(classes, form, rows=rows)
    space = ColumnsByClass(s.data, s.passes.settings, (np.ones(9), np.zeros(9)), 2)
    found = space.evaluate(s.coef)
    assert_allclose(found.loss, -s.shares @ np.log(s.p[np.arange(rows), s.y]), rtol=1e-12)
    assert_allclose(found.gradient, s.evaluation.gradient, atol=1e-13)
    assert_allclose(found.importance, s.p.T, rtol=1e-11)


@pytest.mark.parametrize("classes", [2, 3, 7, 10])
@pytest.mark.parametrize("reference_class", [-1, 0, 1])
def test_the_dense_hessian(isa, classes, reference_class):
    s = setting(classes, rows=700)
    kept = [k for k in range(classes) if k != reference_class]
    rows = (s.p[:, :, None] * (np.eye(classes) - s.p[:, None]))[:, kept][:, :, kept]
    expected = np.einsum("i,ikl,ia,ib->kalb", s.shares, rows, s.Z, s.Z, optimize=True)
    matrix = np.zeros((10 * len(kept),) * 2)
    add_hessian(matrix, s.Z.T.copy(), s.p.T.copy(), s.shares, reference_class, 2)
    assert_allclose(matrix, expected.reshape(matrix.shape), atol=1e-14)


@pytest.mark.parametrize("moves", [True, False])
def test_heads_and_tails_make_up_the_gradient_and_the_heads_their_hessian(isa, moves):
    s = setting(60, heads=True, moves=moves)
    heads, rows = s.sample.importance.heads, np.arange(len(s.y))
    assert s.evaluation.loss == pytest.approx(-s.shares @ np.log(s.p[rows, s.y]), rel=1e-12)
    residuals = s.shares[:, None] * (s.p - np.eye(60)[s.y])
    assert_allclose(s.evaluation.gradient, s.Z.T @ residuals, atol=1e-13)
    assert (heads.classes[:, 0] == s.y).all()
    head = np.zeros_like(s.p)
    np.add.at(head, (rows[:, None], heads.classes), heads.probabilities)
    tail = np.where(head > 0, 0, s.p)
    tail[rows, s.y] = 0
    assert_allclose(head + tail, s.p, atol=1e-6)
    assert_allclose(heads.tails, tail.sum(axis=1), atol=1e-6)
    assert_allclose(s.evaluation.tail_sums, s.Z.T @ (s.shares[:, None] * tail), atol=1e-9)
    scores = s.Z @ s.direction
    change = head * (scores - (head * scores).sum(axis=1, keepdims=True))
    hessian = HeadHessian(s.sample.rows, True, None, 60, *heads[:2], s.shares, heads.tails, 2)
    expected = s.Z.T @ (s.shares[:, None] * change)
    assert_allclose(product_of(hessian, s.direction), expected, atol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("threads", [1, 2])
def test_the_model_for_many_classes(isa, intercept, threads):
    s, rng = setting(400, heads=True, rows=2000), np.random.default_rng(1)
    inputs, heads = 9 + intercept, s.sample.importance.heads
    hessian = HeadHessian(
        s.sample.rows, intercept, None, 400, *heads[:2], s.shares, heads.tails, threads
    )
    basis = rng.normal(size=(inputs, inputs))
    variances, ridge, l2 = rng.exponential(size=(3, inputs)) * (np.arange(inputs) < 9)
    tail_mass, curvature = rng.exponential(size=(2, 400))
    tail_means, means, direction = rng.normal(size=(3, 400, inputs))
    means[:, 9:] = 1
    model = ClassModel(hessian, basis, basis.T.copy(), variances, ridge, l2, intercept)
    model.describe(tail_mass, tail_means, curvature, means)

    plain = model.plain(direction)
    assert_allclose(plain, basis @ direction.T, atol=1e-12)
    assert_allclose(model.turned(plain), plain.T @ basis, atol=1e-11)
    tails = variances * direction + tail_means * (tail_means * direction).sum(1, keepdims=True)
    image = (product_of(hessian, plain).T + l2 * plain.T) @ basis + tail_mass[:, None] * tails
    assert_allclose(product_of(model, direction), image - image.mean(axis=0), atol=1e-10)

    blocks = np.diag(variances) + means[:, :, None] * means[:, None]
    blocks = curvature[:, None, None] * blocks + np.diag(ridge)
    solved = np.linalg.solve(blocks, direction[:, :, None])[:, :, 0]
    model.precondition(direction, found := np.empty_like(direction))
    assert_allclose(found, solved - solved.mean(axis=0), rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("size", [30, 400])
def test_a_draw_is_unbiased_and_keeps_the_longest_rows(size):
    rng = np.random.default_rng(0)
    curvature, norms = rng.lognormal(0, [[1.5], [0.5]], (2, 1000)).astype("f")
    norms[7], totals = 1e4, np.zeros(1000)
    for seed in range(600):
        positions, factors = draw_rows(curvature, norms, float(norms.mean()), size, seed)
        assert (np.diff(positions) > 0).all()
        assert 7 in positions
        assert 0.6 * size < len(positions) < 1.3 * size
        totals[positions] += factors / 600
    assert totals.mean() == pytest.approx(1, abs=0.05)
    assert curvature @ totals == pytest.approx(curvature.sum(), rel=0.02)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("by_class", [False, True])
def test_cholesky_blocks_invert_the_hessians_own(form, by_class):
    s, l2 = setting(form=form), np.linspace(0.01, 0.1, 10)
    curvature = s.shares[:, None] * s.p * (1 - s.p)
    curvature = curvature if by_class else curvature.mean(axis=1, keepdims=True).repeat(4, 1)
    blocks = Blocks(s.sample.hessian(s.coef, 1), by_class, False, l2, np.inf, None, 2)
    blocks.solve(s.direction, solved := np.empty_like(s.direction))
    restored = s.Z.T @ (curvature * (s.Z @ solved)) + l2[:, None] * solved
    assert_allclose(restored, s.direction, atol=1e-8)


@given(st.integers(0, 2**32), st.integers(2, 5), st.integers(2, 6))
def test_a_weakly_linked_cluster_is_found_and_no_other(seed, inside, outside):
    rng = np.random.default_rng(seed)
    is_inside = rng.permutation(inside + outside) < inside
    links = rng.uniform(1, 1.2, (len(is_inside),) * 2)
    assert not len(weakly_linked(links))
    found = weakly_linked(np.where(is_inside == is_inside[:, None], links, 1e-3))
    assert len(found) == 1
    assert (found[0] == is_inside).all() or (found[0] != is_inside).all()


def test_a_clusters_block_inverts_the_curvature_of_moving_it_whole():
    s, l2, inside = setting(5), np.full(10, 1e-9), np.array([1.0, 0, 1, 0, 0])
    p = s.p * np.where(inside == (np.arange(len(s.p)) % 2)[:, None], 1, 1e-6)
    p /= p.sum(axis=1, keepdims=True)
    hessian = s.sample.hessian_of(p.T, 1)
    move = np.outer(s.direction[:, 0], inside - inside.mean())
    image = product_of(hessian, move) + l2[:, None] * move
    for seeks_clusters in False, True:
        Blocks(hessian, True, seeks_clusters, l2, np.inf, None, 1).solve(image, found := 0 * move)
        error = np.linalg.norm(found - found.mean(axis=1, keepdims=True) - move)
        assert (error < 0.1 * np.linalg.norm(move)) == seeks_clusters


def test_a_cut_step_gives_curvature_to_every_wall_that_it_would_have_crossed():
    scores = np.array([[0.0, 0, 0], [-40, -60, -60]])
    secants, shares = Secants(1e-30), np.full(3, 1 / 3)
    secants.at(scores)
    secants.follow(np.array([[0.0, 0, 0], [80, 70, 5]]))
    secants.note_walls(1e-3, shares)
    assert_allclose(secants.estimates[1, :2], 1e-3 / (shares[:2] @ [80, 70]))
    assert secants.estimates[1, 2] < 1e-20


def test_leverage_under_the_diagonal():
    s, l2 = setting(), np.full(10, 0.01)
    hessian = s.sample.hessian(s.coef, 1)
    curvature = hessian.own_curvatures()
    expected = curvature * ((1 / (curvature @ s.Z**2 + l2)) @ (s.Z**2).T)
    found = diagonal_leverage(hessian, curvature, l2)
    assert_allclose(found / found.sum(1)[:, None], expected / expected.sum(1)[:, None])


def test_woodbury_factors_of_all_rows_invert_the_hessian_of_two_classes():
    s, gains = setting(2, sp.csr_array, rows=12), np.linspace(1, 3, 10)
    hessian, lengths = s.sample.hessian(s.coef, 1), s.sample.importance.norms

    def rough(residual, out):
        out[:] = gains[:, None] * residual

    inverse = with_heavy_rows(
        rough, hessian, s.sample, s.data.summary(), s.sample.rows, lengths, gains, 1
    )
    inverse(s.direction, solved := np.empty_like(s.direction))
    assert_allclose(product_of(hessian, solved) + solved / gains[:, None], s.direction, atol=1e-7)


def test_the_loud_block_keeps_the_difference_of_two_timestamps():
    rng = np.random.default_rng(0)
    columns = 1e9 * rng.normal(size=200) + rng.normal(size=(2, 200))
    white = whitening(columns, np.full(200, 1 / 200), np.zeros(2)).T @ columns
    assert_allclose(white @ white.T / 200, np.eye(2), atol=1e-3)


def solved_by_cg(matrix, gradient, reduction, iterations=200):
    def product(direction, out):
        out[:] = matrix @ direction

    def precondition(residual, out):
        out[:] = residual / abs(matrix.diagonal())[:, None]

    return conjugate_gradients(
        product, precondition, gradient, gradient.shape, reduction, iterations, 1
    )


@given(st.integers(0, 999), st.integers(1, 20))
def test_conjugate_gradients_solve_and_report_their_decrease(seed, size):
    rng = np.random.default_rng(seed)
    root, gradient = rng.normal(size=(size, size + 3)), rng.normal(size=(size, 2))
    matrix = root @ root.T
    close, rough = (solved_by_cg(matrix, gradient, reduction) for reduction in (1e-20, 1.0))
    assert_allclose(matrix @ close.step, -gradient, atol=1e-6)
    for found in close, rough:
        model = np.vdot(gradient + matrix @ found.step / 2, found.step)
        assert found.decrease == pytest.approx(-model)
        assert found.ending is Ending.SOLVED


def test_conjugate_gradients_say_why_they_stopped_short():
    matrix, gradient = np.array([[1.0, 2], [2, 1]]), np.array([[1.0], [-0.5]])
    found = solved_by_cg(matrix, gradient, 1e-9)
    assert found.ending is Ending.BREAKDOWN
    assert np.vdot(found.step, gradient) < 0
    assert (
        solved_by_cg(matrix + 2 * np.eye(2), gradient, 1e-9, 1).ending is Ending.OUT_OF_ITERATIONS
    )


@pytest.mark.parametrize("wall", [1e-9, 1e-4, 0.3, 50])
def test_the_line_search_ends_at_the_foot_of_a_wall(wall):
    trials = []

    def at(coef):
        trials.append(t := float(coef))
        score = 40 * (t / wall - 1)
        value = 10 - t + 1e3 * np.logaddexp(0, score)
        slope = -1 + 4e4 / wall * math.exp(-np.logaddexp(0, -score))
        return SimpleNamespace(coef=coef, value=value, slope=slope)

    objective = SimpleNamespace(at=at, slope=lambda point, _: point.slope, noise=lambda _: 0)
    start = at(np.float64(0))
    point, length = line_search(objective, start, Step(np.float64(1), 0.5))
    assert point.value < start.value
    assert point.slope > -0.9
    assert 0 < length < wall
    assert len(trials) < 20


@pytest.mark.parametrize("is_cheap", [False, True])
def test_the_line_search_stretches_a_short_step_only_if_trials_are_cheap(is_cheap):
    def at(coef):
        return SimpleNamespace(coef=coef, value=math.exp(-1.3 * coef))

    objective = SimpleNamespace(
        at=at,
        slope=lambda point, _: -1.3 * point.value,
        space=SimpleNamespace(has_cheap_trials=is_cheap),
    )
    point, length = line_search(objective, at(0.0), Step(1.0, 0.65))
    assert point.coef == length
    assert length > 1.5 if is_cheap else length == 1


@given(st.integers(0, 999), st.floats(0.01, 3))
def test_the_bound_on_the_divergence(seed, size):
    rng = np.random.default_rng(seed)
    p, changes = softmax(3 * rng.normal(size=(4, 6)), axis=0), size * rng.normal(size=(4, 6))
    least, bound = relative_changes(p, changes, np.ones(6))
    assert least == changes.min()
    assert_allclose((p * changes).sum(axis=0), 0, atol=1e-14)
    assert least < -1 or rel_entr(p * (1 + changes), p).sum() <= bound + 1e-15


@given(st.integers(0, 999), st.sampled_from([0, 0.5]), st.booleans())
def test_a_penaltys_gap_is_at_least_any_gain_of_its_linear_model(seed, l1_ratio, grouped):
    """R(W) + <W, G> less the least value of R(V) + <V, G>, which proximal steps approach."""
    rng = np.random.default_rng(seed)
    l2, l1 = rng.uniform(0.5, 2, (2, 5)) * [[1], [l1_ratio]]
    penalty = PenaltyShape(l1_ratio, grouped).penalty(l2, l1, 1)
    coef, pull = rng.normal(size=(2, 5, 3))
    sizes = np.linalg.norm(pull, axis=1, keepdims=True) if grouped else abs(pull)
    best = -pull * np.maximum(1 - l1[:, None] / sizes, 0) / l2[:, None]
    values = [
        penalty.norm(W) + l2 @ (W**2).sum(axis=1) / 2 + np.vdot(W, pull) for W in (coef, best)
    ]
    gap = penalty.fenchel_gap(coef, pull + l2[:, None] * coef, np.zeros(5), 1e9)
    assert gap == pytest.approx(values[0] - values[1])


@given(st.integers(0, 999))
def test_huge_terms_cancel_exactly_in_a_score(seed):
    rng = np.random.default_rng(seed)
    row, weight = 1.7e12 + 1e3 * rng.random(3), 1e3 * rng.normal()
    coef = np.array([[weight], [-weight], [1e-13]])
    exact = sum(Fraction(a) * Fraction(b) for a, b in zip(row, coef[:, 0], strict=True))
    assert score_of(row, coef)[0] == pytest.approx(float(exact), abs=2e-9)
