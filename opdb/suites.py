"""Sets of operators by where they are asked for, so that a backend can aim at one of them."""

from typing import NamedTuple


class Suite(NamedTuple):
    about: str
    operators: frozenset[str]


def _suite(about: str, names: str) -> Suite:
    return Suite(about, frozenset(names.split()))


SUITES = {
    "lazy": _suite(
        "PyTorch's lazy-tensor tests",
        """
        __getitem__ _amp_foreach_non_finite_check_and_unscale_ _amp_update_scale_ _dim_arange abs
        acos acosh add addcdiv addcmul addmm all amax amin any arange argmax argmin argsort
        as_strided asin asinh atan atan2 atanh baddbmm bartlett_window bernoulli bitwise_and
        bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor blackman_window
        bmm broadcast_tensors byte cat ceil char cholesky clamp clamp_max clamp_min clone
        constant_pad_nd contiguous copy_ cos cosh cross cumprod cumsum diag diagflat diagonal div
        dot einsum empty empty_like empty_strided eq erf erfc erfinv exp expand expand_as expm1 eye
        fill flatten flip float floor fmod frac full full_like gather ge gt hamming_window
        hann_window index_add index_copy index_fill index_put index_select int isnan item kthvalue
        le lerp linalg.inv linalg.multi_dot linalg.norm linalg.pinv log log10 log1p log2 log_softmax
        logdet logical_and logsumexp long lt masked_fill masked_scatter masked_select matmul max
        maximum mean meshgrid min minimum mul mv narrow narrow_copy ne neg
        nn.functional.adaptive_avg_pool2d nn.functional.adaptive_avg_pool3d nn.functional.avg_pool1d
        nn.functional.avg_pool2d nn.functional.avg_pool3d nn.functional.batch_norm
        nn.functional.bilinear nn.functional.binary_cross_entropy
        nn.functional.binary_cross_entropy_with_logits nn.functional.celu nn.functional.conv2d
        nn.functional.conv3d nn.functional.conv_transpose2d nn.functional.conv_transpose3d
        nn.functional.cosine_embedding_loss nn.functional.cosine_similarity nn.functional.dropout
        nn.functional.elu nn.functional.embedding nn.functional.gelu nn.functional.group_norm
        nn.functional.hardshrink nn.functional.hardsigmoid nn.functional.hardtanh
        nn.functional.hinge_embedding_loss nn.functional.instance_norm nn.functional.interpolate
        nn.functional.kl_div nn.functional.l1_loss nn.functional.layer_norm nn.functional.leaky_relu
        nn.functional.linear nn.functional.logsigmoid nn.functional.margin_ranking_loss
        nn.functional.max_pool1d nn.functional.max_pool2d nn.functional.max_pool3d
        nn.functional.max_unpool2d nn.functional.max_unpool3d nn.functional.mse_loss
        nn.functional.nll_loss nn.functional.one_hot nn.functional.pad
        nn.functional.pairwise_distance nn.functional.pixel_shuffle nn.functional.relu
        nn.functional.rrelu nn.functional.selu nn.functional.silu nn.functional.smooth_l1_loss
        nn.functional.softplus nn.functional.softshrink nn.functional.threshold
        nn.functional.triplet_margin_loss nonzero norm normal ones ones_like outer permute pow prod
        qr rand random_ randperm reciprocal remainder repeat reshape resize_ round rsqrt rsub
        scalar_tensor scatter scatter_add select short sigmoid sign sin sinh slice softmax sort
        split split_with_sizes sqrt squeeze stack std std_mean sub sum sum_to_size svd t take tan
        tanh tensordot to topk trace transpose triangular_solve tril triu trunc unbind uniform
        unsqueeze var var_mean view view_as where zero_ zeros zeros_like
        """,
    ),
    "opinfo": _suite(
        "PyTorch's OpInfo tests",
        """
        __getitem__ _foreach_abs _foreach_acos _foreach_asin _foreach_atan _foreach_ceil
        _foreach_cos _foreach_cosh _foreach_erf _foreach_erfc _foreach_exp _foreach_expm1
        _foreach_floor _foreach_frac _foreach_log _foreach_log10 _foreach_log1p _foreach_log2
        _foreach_neg _foreach_reciprocal _foreach_round _foreach_sigmoid _foreach_sin _foreach_sinh
        _foreach_sqrt _foreach_tan _foreach_tanh _foreach_trunc abs acos acosh add addbmm addcdiv
        addcmul addmm addmv addr amax amin angle argmax argmin asin asinh atan atan2 atanh baddbmm
        bitwise_not bmm broadcast_to ceil cholesky cholesky_inverse chunk clamp clone complex conj
        contiguous copysign cos cosh cross cummax cummin cumprod cumsum deg2rad diag diag_embed
        diagonal diff digamma dist div dot dstack eq erf erfc erfinv exp exp2 expand expand_as expm1
        fft.fft fft.fftn fft.hfft fft.ifft fft.ifftn fft.ihfft fft.irfft fft.irfftn fft.rfft
        fft.rfftn fill flip fliplr flipud float_power floor floor_divide fmax fmin fmod frac frexp
        gather ge gt hstack hypot i0 imag index_add index_copy index_fill index_put index_select
        inner kron kthvalue le lerp lgamma linalg.cholesky linalg.det linalg.eig linalg.eigh
        linalg.eigvals linalg.householder_product linalg.inv linalg.lstsq linalg.matrix_power
        linalg.multi_dot linalg.norm linalg.pinv linalg.qr linalg.slogdet linalg.solve linalg.svd
        linalg.vector_norm log log10 log1p log2 log_softmax logaddexp logaddexp2 logcumsumexp logdet
        logical_not logit logsumexp lt lu masked_fill masked_scatter masked_select matmul matrix_exp
        max maximum mean median min minimum mm mode movedim msort mul mv mvlgamma nan_to_num
        nanmedian nanquantile nansum narrow ne neg norm outer permute polar polygamma pow prod put
        qr quantile rad2deg ravel real reciprocal remainder renorm repeat reshape reshape_as resize_
        resize_as_ roll rot90 round rsqrt rsub scatter scatter_add select sgn sigmoid sign signbit
        sin sinc sinh sort special.entr special.i0e split split_with_sizes sqrt square squeeze stack
        std std_mean sub sum svd t take take_along_dim tan tanh tensor_split tensordot tile
        to_sparse topk trace transpose triangular_solve tril tril_indices triu triu_indices trunc
        unfold unsqueeze var var_mean vdot view view_as view_as_complex view_as_real vstack where
        xlogy zero_
        """,
    ),
    "vulkan": _suite(
        "PyTorch's Vulkan tests",
        """
        abs add addmm baddbmm bmm cat clamp clone cumsum div empty exp expand expand_as flip
        floor_divide gru item lerp log log_softmax lstm masked_fill matmul mean mm mul
        native_layer_norm nn.functional.adaptive_avg_pool2d nn.functional.avg_pool2d
        nn.functional.batch_norm nn.functional.conv1d nn.functional.conv2d
        nn.functional.conv_transpose2d nn.functional.gelu nn.functional.glu nn.functional.hardshrink
        nn.functional.hardsigmoid nn.functional.hardswish nn.functional.hardtanh
        nn.functional.interpolate nn.functional.layer_norm nn.functional.leaky_relu
        nn.functional.linear nn.functional.max_pool2d nn.functional.pad nn.functional.relu
        nn.functional.threshold normal permute pow rand rand_like randn_like repeat reshape select
        sigmoid slice softmax sqrt stack sub sum t tanh tile to transpose unbind uniform unsqueeze
        var view zero_ zeros
        """,
    ),
    "tensorexpr": _suite(
        "PyTorch's tensor-expression tests",
        """
        add addcmul cos div eq erf exp float ge gt le lerp log log10 log2 lt maximum minimum mul neg
        nn.functional.relu reciprocal sigmoid sub tanh
        """,
    ),
    "modern": _suite(
        "what today's models need besides",
        """
        _scaled_mm bincount cdist count_nonzero gcd isfinite isinf lcm ldexp logical_or logical_xor
        nanmean nextafter nn.functional.cross_entropy nn.functional.embedding_bag
        nn.functional.grid_sample nn.functional.mish nn.functional.rms_norm
        nn.functional.scaled_dot_product_attention repeat_interleave scatter_reduce searchsorted
        special.erfcx special.log_ndtr special.ndtr unique
        """,
    ),
}


def suites_of(operator: str) -> list[str]:
    return [name for name, suite in SUITES.items() if operator in suite.operators]
