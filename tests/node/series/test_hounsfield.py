import numpy as np
import pytest

from pleura.node.series.hounsfield import to_hu


@pytest.mark.parametrize("intercept", [0, 1, -1000, -1024, -8192, 16383, -16383, -32768, 40000])
@pytest.mark.parametrize("dtype", ["<i2", "<u2", ">i2", ">u2"])
def test_every_16_bit_value_is_shifted_and_held_between_air_and_the_top(dtype, intercept):
    stored = np.arange(2**16).astype(dtype)
    np.testing.assert_array_equal(
        to_hu(stored, 1.0, float(intercept)), (stored.astype(int) + intercept).clip(-1024, 32767)
    )
