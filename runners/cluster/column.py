"""Which of a cluster's Dask workers may fill one backend's column."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Target
from opmatrix.opdb.revision import revision
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.cluster.remote import Source
from opmatrix.runners.lane import differences

GPU = "GPU"  # the name of the resource in Dask's own documentation
_REASONS_SHOWN = 3


@dataclass(frozen=True)
class Member:
    """A Dask worker."""

    threads: int
    gpus: int

    def slots(self, target: Target) -> int:
        return min(self.threads, self.gpus) if target.accelerator else self.threads


Members = Mapping[str, Member]  # by address


@dataclass(eq=False)
class Column:
    source: Source
    content: bytes  # of its file, read once so that a late Dask worker gets the same
    target: Target | None = None
    # By address, what each member has or why it has nothing. None while it is being asked.
    answers: dict[str, Target | str | None] = field(default_factory=dict)
    deserted: float | None = None  # since when no member has been fit
    lost_on: set[str] = field(default_factory=set)  # addresses that could not finish a shard

    def choose(self, name: str, members: Members) -> Target | UsageError:
        """Tie the column to the target that the most of the cluster has."""
        votes: Counter[str] = Counter()
        for address, slots in sorted(self.fit(members).items()):
            found = self.answers[address]
            assert isinstance(found, Target)
            votes[found.model_dump_json()] += slots
        if votes:
            self.target = Target.model_validate_json(votes.most_common(1)[0][0])
            return self.target
        reasons: dict[str, str] = {}
        for address in sorted(members):
            if reason := self.objection(address, members):
                reasons.setdefault(reason, address)
        lines = [f"{address}: {reason}" for reason, address in reasons.items()]
        return BackendUnavailable(
            "\n".join([f"no Dask worker can run {name}", *lines[:_REASONS_SHOWN]])
        )

    def fit(self, members: Members) -> dict[str, int]:
        """By address, how many shards each fit member can run at once."""
        return {
            address: member.slots(found)
            for address, member in members.items()
            if isinstance(found := self.answers.get(address), Target)
            and not self.objection(address, members)
        }

    def objection(self, address: str, members: Members) -> str | None:
        found = self.answers.get(address)
        if not isinstance(found, Target):
            return found
        if found.revision != revision():
            return (
                f"it has revision {found.revision} of the operator database and this machine has "
                f"{revision()}; install the same opmatrix on both"
            )
        if not members[address].slots(found):
            return f"it has no {GPU} resource; start it with `dask worker --resources {GPU}=1`"
        if self.target and found != self.target:
            return f"it has {differences(found, self.target)}"
        return None
