import numba
import numpy as np
import pytest

from devsim.engine import simd


@pytest.mark.parametrize("name", ["exp", "expm1", "tanh"])
@pytest.mark.parametrize(("dtype", "load"), [(np.float32, simd.load32), (np.float64, simd.load64)])
def test_inline_functions_match_numpy_and_stay_inside_their_arrays(name, dtype, load):
    function, store = getattr(simd, name), simd.store

    @numba.njit
    def apply(source, target, size):
        for at in range(0, size, 64):
            store(target + at, size - at, function(load(source + at, size - at)))

    top = np.log(np.finfo(dtype).max)
    edges = [0, 1e-30, -1e-9, top - 0.01, top + 0.01, 1e30, -1e30, np.inf, -np.inf, np.nan]
    x = np.concatenate([np.linspace(4 - top, top - 1, 2001), np.linspace(-1, 1, 500), edges]).astype(dtype)
    y = np.full(len(x) + 1, 7, dtype)
    apply(x.ctypes.data, y.ctypes.data, x.nbytes)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(y[:-1], getattr(np, name)(x), rtol=4 * np.finfo(dtype).eps, atol=0)
    assert y[-1] == 7
