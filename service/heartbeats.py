"""Keeping workers online and their leases alive, for many workers in one transaction."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import BindParameter, Connection, bindparam, select, update

from opmatrix.opdb.protocol import Claim, Renewal
from opmatrix.service.deliveries import LOCKED_SHARDS, AnyRow
from opmatrix.service.errors import Refusal
from opmatrix.service.runs import OPEN
from opmatrix.service.tables import now, shards, workers
from opmatrix.service.workers import admit, identities

IDS_AT_ONCE = 10_000  # each is a parameter, and SQLite takes 32,766

_ids: BindParameter[Any] = bindparam("ids", expanding=True)
_SEEN = update(workers).where(workers.c.id == bindparam("worker"))
_EXISTING = select(shards.c.id).where(shards.c.id.in_(_ids))
# A delivery can keep its shard locked for as long as a large upload takes. Waiting for that one
# would let all the other leases run out.
_LOCK_FREE = LOCKED_SHARDS.where(shards.c.id.in_(_ids)).with_for_update(of=shards, skip_locked=True)
_RENEW = update(shards).where(shards.c.id == bindparam("shard")).values(state="leased")


class Beat(NamedTuple):
    key: str
    token_id: int | None
    held: list[Claim]


def renew(db: Connection, batch: Sequence[Beat], term: timedelta) -> list[Renewal | Exception]:
    """For each beat: its claims that no longer stand, or why it is refused."""
    known = identities(db, {beat.key for beat in batch})
    named = [claim.shard for beat in batch for claim in beat.held]
    free: dict[int, AnyRow] = {}
    busy: set[int] = set()
    for start in range(0, len(named), IDS_AT_ONCE):
        ids = named[start : start + IDS_AT_ONCE]
        free |= {row.id: row for row in db.execute(_LOCK_FREE, {"ids": ids})}
        if others := [shard_id for shard_id in ids if shard_id not in free]:
            busy.update(db.scalars(_EXISTING, {"ids": others}))

    outcomes: list[Renewal | Exception] = []
    seen, renewed = set[int](), set[int]()
    for key, token_id, held in batch:
        try:
            worker_id = admit(known.get(key), token_id).id
        except Refusal as refusal:
            outcomes.append(refusal)
            continue
        own = {claim for claim in held if _stands(free.get(claim.shard), worker_id, claim)}
        seen.add(worker_id)
        renewed.update(claim.shard for claim in own)
        outcomes.append(Renewal(lost=[c for c in held if c not in own and c.shard not in busy]))
    moment = now()
    if renewed:
        db.execute(_RENEW, [{"shard": shard_id, "expires": moment + term} for shard_id in renewed])
    if seen:
        db.execute(_SEEN, [{"worker": each, "last_seen": moment} for each in sorted(seen)])
    return outcomes


def _stands(shard: AnyRow | None, worker_id: int, claim: Claim) -> bool:
    """An expired lease that nobody has taken since is picked up again."""
    return (
        shard is not None
        and (shard.worker_id, shard.attempt) == (worker_id, claim.attempt)
        and shard.state in ("leased", "queued")
        and shard.run_state in OPEN
    )
