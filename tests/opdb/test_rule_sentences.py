"""Rules in words, and the suites that operators belong to."""

import re

import numpy as np
import pytest

from opmatrix.opdb.names import PROFILES
from opmatrix.opdb.registry import BUILT_IN, LISTED, find_operator
from opmatrix.opdb.rule_sentences import VULKAN, rule_sentences
from opmatrix.opdb.rules.limits import LIMITS
from opmatrix.opdb.suites import SUITES, suites_of
from support.verdicts import judge_bounds


def words(name, profile="standard"):
    return " ".join(rule_sentences(find_operator(name), profile))


@pytest.mark.parametrize("profile", PROFILES)
def test_every_operator_has_its_rule_in_sentences(profile):
    for op in LISTED.values():
        sentences = rule_sentences(op, profile)
        assert sentences, op.name
        assert all(re.fullmatch(r"[A-Z].{15,}[^.]\.", text) for text in sentences), op.name


def test_every_limit_that_vulkan_widens_has_its_words():
    assert VULKAN.keys() == {name for name, limit in LIMITS.items() if limit.vulkan}


@pytest.mark.parametrize("profile", ["standard", "strict"])
@pytest.mark.parametrize("name", ["exp", "log1p", "sin", "tan", "erf", "rsqrt"])
def test_the_stated_limit_is_the_one_that_the_judge_applies(name, profile):
    stated = float(re.search(r"within ([\d.]+) ULP", words(name, profile))[1])
    op, x = find_operator(name), np.linspace(0.3, 0.7, 50, dtype=np.float32)
    exact = op.reference(x.astype(np.float64))
    spacing = np.spacing(exact.astype(np.float32))
    for error, right in ((stated - 0.51, True), (stated + 0.51, False)):
        got = (exact + error * spacing).astype(np.float32)
        assert judge_bounds(name, got, args=(x,), profile=profile).ok == right


def test_the_words_follow_the_profile_and_the_dtype():
    assert "2.5 ULP in float32, and correctly rounded in float64" in words("div")
    assert words("div", "strict").startswith("Each element must be correctly rounded.")
    assert "3 + 2|x| ULP" in words("exp", "relaxed")
    assert "Vulkan" not in words("exp")
    assert "instead" in words("erfinv")
    assert "instead" not in words("erfinv", "strict")
    assert words("_foreach_sqrt").endswith(words("sqrt"))


def test_the_suites_hold_every_built_in_operator_and_no_other_name():
    assert set().union(*(suite.operators for suite in SUITES.values())) == BUILT_IN.keys()
    assert suites_of("log_softmax") == ["lazy", "opinfo", "vulkan"]
