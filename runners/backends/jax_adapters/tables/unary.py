"""Functions of one operand."""

from opmatrix.runners.backends.jax_adapters.adapter import Adapter, namesakes

_SPECIAL = "jax.scipy.special"

ADAPTERS = {
    **namesakes("jnp", "abs floor ceil round isnan exp exp2 expm1 log log1p sqrt reciprocal"),
    **namesakes("jnp", "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sinc i0"),
    **namesakes("jnp", "trunc frexp signbit conj bitwise_not logical_not isinf isfinite"),
    **namesakes("jnp", "log2 log10 square deg2rad rad2deg"),
    **namesakes("lax", "rsqrt erf"),
    **namesakes(_SPECIAL, "erfc erfinv digamma polygamma special.entr special.erfcx"),
    **namesakes(_SPECIAL, "special.i0e special.log_ndtr"),
    **{name: Adapter(name) for name in ("sign", "sgn", "angle", "frac", "nan_to_num")},
    "neg": Adapter("jnp.negative"),
    "sigmoid": Adapter("jax.nn.sigmoid"),
    "lgamma": Adapter(f"{_SPECIAL}.gammaln"),
    "mvlgamma": Adapter(f"{_SPECIAL}.multigammaln"),
    "logit": Adapter("logit", composed=True),
    "special.ndtr": Adapter("ndtr"),
}
