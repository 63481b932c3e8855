"""The rule for an elementwise operator on each member of a list."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

from opmatrix.opdb.claims import Claim
from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.problem import Problem


@dataclass(frozen=True)
class Listwise:
    """Each result is held to the rule of `member`, which makes one claim."""

    member: Operator

    @staticmethod
    def order(members: Sequence[Array]) -> list[int]:
        """The place behind each claim. The first claim counts as the main one, so largest first."""
        return sorted(range(len(members)), key=lambda place: -members[place].size)

    def claims(self, problem: Problem) -> list[Claim]:
        members = problem.arguments["self"]

        def claim(place: int) -> Claim:
            arguments = {"input": members[place], **self.member.defaults}
            alone = replace(problem, reference=self.member.reference, arguments=arguments)
            (found,) = self.member.rule.claims(alone)
            return replace(found, subject=f"result {place}", observe=itemgetter(place))

        return [claim(place) for place in self.order(members)]

    def describe(self, profile: Profile) -> str:
        return f"each member as {self.member.name}: {self.member.rule.describe(profile)}"
