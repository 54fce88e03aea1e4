"""Matrices and arrays of `scipy.sparse`."""

import numpy as np
import pytest
from scipy import sparse

import mcmc_engine as mc
from mcmc_engine.compiler.graph.leaves import INPUT
from mcmc_engine.compiler.graph.node import make
from mcmc_engine.compiler.graph.sparse import from_entries
from mcmc_engine.compiler.passes.dependence import dependence

RNG = np.random.default_rng(0)
DENSE = RNG.normal(size=(6, 5)) * (RNG.random((6, 5)) < 0.4)
DENSE[2] = 0
NEIGHBOURS = np.eye(5, k=1, dtype=int) + np.eye(5, k=-1, dtype=int)
POINT = {"s": 0.7, "t": 1.4, "v": RNG.normal(size=5), "w": RNG.normal(size=6), "m": RNG.normal(size=(5, 3))}
FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]


def weighed(*arrays):
    return sum(np.sum(np.cos(np.arange(np.size(item))).reshape(np.shape(item)) * item) for item in arrays)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", FORMATS)
def test_every_format(subject, layout, kind):
    A = getattr(sparse, f"{layout}_{kind}")(DENSE)
    subject(lambda s, v, w: weighed(A @ v, w @ A, (s * A).T.dot(w)), POINT).check()


@pytest.mark.parametrize("make_sparse", [sparse.csr_array, sparse.csc_matrix])
def test_operations(subject, make_sparse):
    A, W, D = make_sparse(DENSE), make_sparse(NEIGHBOURS), make_sparse(np.diag(NEIGHBOURS.sum(axis=1)))

    def density(s, t, v, w, m):
        Q, B = t * (D - s * W), A * float(s) / t
        return weighed(
            *(A @ m, m.T @ A.T, A.dot(v), t * (D - s * W) @ v, v @ Q @ v, Q @ np.arange(5), np.arange(6.0) @ B, -B @ m),
            *(Q.diagonal(), B.diagonal(-1), B.diagonal(2), Q.trace(), Q.sum(), A.sum() * s, A.shape[0] * A.nnz * s),
            *(np.asarray(item.sum(axis=axis)) * s for item in (A, B) for axis in (0, 1)),
            *(item.toarray() for item in (Q, A, B @ Q, W @ Q, Q.T.tocsr(), A.multiply(v), A.multiply(w[:, None]))),
            *(item.toarray() for item in (Q.multiply(W), B.multiply(s), sum([Q, W, Q]), make_sparse(Q), (W > 0) * s)),
            *(np.asarray(item) for item in (Q.todense(), Q + np.outer(v, v), np.outer(v, v) - W)),
            A[1:4] @ v,
        )

    subject(density, POINT).check()


def test_a_star_is_the_product_of_matrices_only_for_the_matrix_classes(subject):
    old, new = sparse.csr_matrix(DENSE), sparse.csr_array(DENSE)

    def density(s, v, w, m):
        of_old = old * v, w * old, old * m, ((s * old) * old.T).toarray(), (s * old).sum(axis=1).A1
        return weighed(*of_old, (new * v).toarray(), (v * new).toarray(), ((s * new) * new).toarray())

    subject(density, POINT).check()


def test_matrices_that_the_function_builds(subject):
    def density(s, t, v, i, j, y):
        counts = sparse.coo_array((y, (i, j)), shape=(4, 5))
        grid = sparse.kron(sparse.eye(2), sparse.diags([1.0, -1.0], [0, 1], shape=(2, 3)), format="csr")[:, :5]
        pieces = sparse.lil_array((5, 5))
        pieces[0, 3] = 2.0
        before = pieces @ v
        pieces.setdiag(3.0)
        varying = [
            sparse.diags([s, v, t * v[1:]], [-1, 0, 1], shape=(5, 5)),
            sparse.diags_array(v),
            sparse.csr_matrix((y * v[:4], (i, j)), shape=(4, 5)),
            sparse.csc_array((v[:3], [1, 0, 1], [0, 1, 1, 3, 3, 3])),
        ]
        return weighed(counts @ v, grid @ v, before, pieces @ v, *(item @ v for item in varying))

    subject(density, POINT, {"i": [0, 3, 0, 1], "j": [4, 2, 4, 0], "y": [1.0, 2.0, 3.0, 4.0]}).check()


def test_in_a_scan(subject):
    W, nothing = sparse.csr_array(NEIGHBOURS), sparse.csr_array((5, 5))

    def density(s, v, m):
        def step(state, row):
            return np.tanh(s * W @ state + nothing @ state + row @ (state[0] * W)), W.multiply(state).sum(axis=0)

        return weighed(*mc.scan(step, v, m.T))

    subject(density, POINT).check()


@pytest.mark.filterwarnings("ignore::mcmc_engine.PerformanceWarning")
def test_a_change_to_an_outer_matrix_is_not_traced():
    A = sparse.lil_array(DENSE)

    def density(v):
        A[0, 0] = 2.0
        return -np.sum((A @ v) ** 2)

    with pytest.raises(mc.ModelError, match="a change in place to this sparse matrix"):
        mc.Model(density, params={"v": mc.Real(5)}).gradient(v=np.ones(5))


def test_a_row_of_a_product_reads_only_the_elements_in_its_pattern():
    vector, places = make(INPUT, (), (5,), "f", "v"), np.flatnonzero(DENSE)
    matrix = from_entries(DENSE.shape, [(make(INPUT, (), places.shape, "f", "values"), places)])
    (found,) = dependence([matrix.times_dense(vector)], vector)
    assert [found.of_row(row).tolist() for row in range(6)] == [np.flatnonzero(row).tolist() for row in DENSE]


def test_a_field_too_large_to_be_dense():
    length = 200_000
    W = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(length, length))
    D, x = sparse.diags_array(W.sum(axis=1)), RNG.normal(size=length)
    params = {"tau": mc.Positive(), "rho": mc.Interval(0, 1), "x": mc.Real(length)}
    model = mc.Model(lambda tau, rho, x: -0.5 * x @ (tau * (D - rho * W) @ x), params=params)
    found = model.gradient(tau=2.0, rho=0.5, x=x)
    np.testing.assert_allclose(found["x"], -2 * (D - 0.5 * W) @ x, atol=1e-12)
    assert np.isclose(found["rho"], x @ W @ x)
