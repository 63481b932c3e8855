"""An operator's accuracy rule in whole sentences, for someone who has not read the docs."""

from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.rules.accumulated import Accumulated
from opmatrix.opdb.rules.base import Either, Exact, NotNegative, Rule
from opmatrix.opdb.rules.conditioned import ROUNDINGS, Conditioned
from opmatrix.opdb.rules.foreach import Listwise
from opmatrix.opdb.rules.limits import LIMITS, NEAREST
from opmatrix.opdb.rules.propagated import Propagated
from opmatrix.opdb.rules.special_functions import ByFormula, Special
from opmatrix.opdb.rules.ulp import Ulp

ADMITTED: dict[Profile, str] = {
    "standard": "OpenCL's or CUDA's limits, any summation order, 16-bit steps but not accumulators",
    "strict": "CUDA's limits, tree-like sums, and 16-bit results rounded once from float32",
    "relaxed": "Vulkan's limits and domains, TF32, 16-bit accumulators and fast math",
}

_ATAN = "4,096 ULP, or 5 in 16-bit types"
# By row of LIMITS: what `relaxed` allows where that is more than `standard` does.
VULKAN = {
    "arithmetic": "1 ULP",
    "fmod": "the error of x - y trunc(x / y), which is a multiple of y near a whole quotient",
    "remainder": "the error of x - y floor(x / y), which is a multiple of y near a whole quotient",
    "degrees": "the error of x times a rounded constant",
    "div": "2.5 ULP, and any value unless the divisor and its reciprocal are normal",
    "sqrt": "6.5 ULP",
    "exp": "3 + 2|x| ULP, or 1 + 2|x| in 16-bit types",
    "log": "3 ULP, or an absolute error of 2^-21 (2^-7 in 16-bit types) for x in [0.5, 2]",
    "log10": "the error of log(x) times a constant",
    "sin": "an absolute error of 2^-11 (2^-7 in 16-bit types), and any value outside [-π, π]",
    "tan": "the error of sin(x) / cos(x), and any value outside [-π, π]",
    "asin": "the error of atan2 of x and √(1 - x²)",
    "atan": _ATAN,
    "atan2": _ATAN,
    "angle": _ATAN,
    "sinh": "the error of (exp(x) - exp(-x)) / 2",
    "cosh": "the error of (exp(x) + exp(-x)) / 2",
    "tanh": "the error of sinh(x) / cosh(x)",
    "asinh": "the error of log(x + √(x² + 1))",
    "acosh": "the error of log(x + √(x² - 1))",
    "atanh": "the error of log((1 + x) / (1 - x)) / 2",
    "pow": "the error of exp2(y log2(x)), and any value unless x > 0",
}

_SHIFTED = "shifted by the maximum"
_TWO_PASSES = "with the mean first and the deviations from it second"
_EXPM1 = "with expm1"
# By short name, where the formula that the bound follows is not the textbook's.
_FORMULAS = {
    **dict.fromkeys(("softmax", "log_softmax", "logsumexp"), _SHIFTED),
    **dict.fromkeys(("var", "std", "layer_norm", "native_layer_norm"), _TWO_PASSES),
    **dict.fromkeys(("batch_norm", "instance_norm", "group_norm"), _TWO_PASSES),
    **dict.fromkeys(("elu", "celu", "selu"), _EXPM1),
    "softplus": "as max(z, 0) + log1p(exp(-|z|))",
    "logsigmoid": "as min(x, 0) - log1p(exp(-|x|))",
    "logaddexp": "as max + log1p(exp(min - max))",
}


def rule_sentences(op: Operator, profile: Profile) -> list[str]:
    """The usual case first, and then one sentence for each exception."""
    return [f"{text[0].upper()}{text[1:]}." for text in _clauses(op.rule, op, profile)]


def _clauses(rule: Rule, op: Operator, profile: Profile) -> list[str]:
    match rule:
        case Either(when="under strict"):
            return _clauses(rule.other if profile == "strict" else rule.usual, op, profile)
        case Either():
            usual, other = (_clauses(part, op, profile) for part in (rule.usual, rule.other))
            return usual if usual == other else [*usual, f"{rule.when}, {other[0]}", *other[1:]]
        case Listwise():
            member = _clauses(rule.member.rule, rule.member, profile)
            return [f"each tensor of the list is judged as {rule.member.name} is", *member]
        case NotNegative():
            return [*_clauses(rule.rule, op, profile), "the result must not be negative"]
        case Exact():
            return ["the result must be exact, bit for bit, though any NaN stands for a NaN"]
        case Ulp():
            return _limit(rule, profile)
        case Special():
            return [*_limit(rule.ulp, profile), f"it may instead be {_conditioned(profile)}"]
        case Conditioned():
            return [f"each element must be {_conditioned(profile)}"]
        case Propagated() | ByFormula():
            how = f", {_FORMULAS[op.short_name]}," if op.short_name in _FORMULAS else ""
            return [
                f"each element must be as accurate as the stable formula{how} is when every step "
                "keeps its own ULP limit",
                "so the bound depends on the input, and is no fixed number of ULP",
            ]
        case Accumulated():
            return [
                f"each element must be {rule.describe(profile)}, where n counts the terms",
                "a few more roundings are allowed for scaling, complex or 16-bit products "
                "and the result's own dtype",
            ]
    return [f"what counts as right: {rule.describe(profile)}"]


def _conditioned(profile: Profile) -> str:
    return (
        f"within {ROUNDINGS[profile]} times what one rounding of each input, and of the result, "
        "can move the exact value"
    )


def _limit(rule: Ulp, profile: Profile) -> list[str]:
    limit = LIMITS[rule.limit]
    dtypes: dict[str, list[str]] = {}
    for name, ulps in limit.tabulate_ulps(profile).items():
        words = "correctly rounded" if ulps == NEAREST else f"within {ulps:g} ULP"
        if NEAREST < ulps < 1:
            words = "rounded once from such a float32 result"
        dtypes.setdefault(words, []).append(name)
    parts = [
        words if len(dtypes) == 1 else f"{words} in {' and '.join(names)}"
        for words, names in dtypes.items()
    ]
    clauses = [f"each element must be {', and '.join(parts)}"]
    if profile == "relaxed" and limit.vulkan:
        clauses.append(f"below float64, Vulkan's limit is also right: {VULKAN[rule.limit]}")
    return clauses
