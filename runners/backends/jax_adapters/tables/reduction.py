"""Reductions, scans, softmaxes and sorts."""

from opmatrix.runners.backends.jax_adapters.adapter import Adapter

_OWN = """amin argmin count_nonzero nansum nanmean prod std trace sum_to_size norm
cumprod diff logcumsumexp argsort msort searchsorted quantile nanquantile"""
_COMPOSED = """var_mean std_mean cummax cummin kthvalue median nanmedian mode dist cdist
nn.functional.pairwise_distance nn.functional.cosine_similarity"""

ADAPTERS = {
    "softmax": Adapter("softmax"),
    "log_softmax": Adapter("log_softmax"),
    "sum": Adapter("total"),
    "mean": Adapter("mean"),
    "amax": Adapter("amax"),
    "argmax": Adapter("argmax"),
    "var": Adapter("var"),
    "logsumexp": Adapter("logsumexp"),
    "cumsum": Adapter("cumsum"),
    "sort": Adapter("sort"),
    "topk": Adapter("topk"),
    "all": Adapter("every"),
    "any": Adapter("some"),
    "max": Adapter("greatest", composed=True),
    "min": Adapter("least", composed=True),
    **{name: Adapter(name) for name in _OWN.split()},
    **{name: Adapter(name.rpartition(".")[2], composed=True) for name in _COMPOSED.split()},
}
