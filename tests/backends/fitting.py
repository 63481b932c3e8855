"""Fits the polynomials of `expressions/polynomials.py`. Run this file to print them."""

import numpy as np
from scipy import special


def minimax(target, weight, low, high, degree):
    """Lawson's method: least squares, again and again, with more weight where the error is large.

    Coefficients are rounded to float32 one at a time, and the later ones make up for it.
    """
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(600) + 0.5) / 600)
    powers, wanted = np.vander(x, degree + 1, increasing=True), target(x) * weight(x)
    powers *= weight(x)[:, None]
    fixed = []
    for first in range(degree + 1):
        emphasis = np.ones_like(x)
        for _ in range(60):
            root = np.sqrt(emphasis)
            free = np.linalg.lstsq(powers[:, first:] * root[:, None], wanted * root)[0]
            emphasis *= np.abs(powers[:, first:] @ free - wanted)
            emphasis /= emphasis.sum()
        fixed.append(np.float32(free[0]))
        wanted = wanted - powers[:, first] * float(fixed[-1])
    return fixed


def _tanh_rest(square):
    return (np.tanh(np.sqrt(square)) / np.sqrt(square) - 1) / square


def _erf_over_x(square):
    return special.erf(np.sqrt(square)) / np.sqrt(square)


def _erfc_rest(s):
    return special.erfcx(2 / (s + 0.5) - 2) / (s + 0.5)


# Each weight turns the polynomial's error into the relative error of the whole function.
PROBLEMS = {
    "EXP": (
        lambda r: (np.expm1(r) - r) / r**2,
        lambda r: r**2 / np.abs(np.expm1(r)),
        -0.35,
        0.35,
        5,
    ),
    "LOG": (
        lambda f: (np.log1p(f) - f) / f**2,
        lambda f: f**2 / np.abs(np.log1p(f)),
        -0.293,
        0.415,
        8,
    ),
    "TANH": (_tanh_rest, lambda s: s / (1 + s * _tanh_rest(s)), 0, 0.75**2, 5),
    "ERF": (_erf_over_x, lambda s: 1 / _erf_over_x(s), 0, 1, 6),
    "ERFC": (_erfc_rest, lambda s: 1 / _erfc_rest(s), -0.34, 0.5, 9),
}

if __name__ == "__main__":
    for name, problem in PROBLEMS.items():
        print(f"{name} = ({', '.join(map(str, minimax(*problem)))})")
