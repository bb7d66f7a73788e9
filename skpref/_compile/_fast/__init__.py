"""A quicker compilation, through private parts of numba. Only for tested versions."""
