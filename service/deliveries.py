"""Taking each shard's results exactly once.

Deliveries are stored several at a time, with the same few statements for any number of them.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

from sqlalchemy import BindParameter, Connection, Row, bindparam, select, update

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import Claim, Delivery
from opmatrix.service import sweeps, workers
from opmatrix.service.database import log_after_commit
from opmatrix.service.errors import Conflict, Refusal
from opmatrix.service.interning import CellKey, cell_keys, key_of
from opmatrix.service.results import Origin, Packed, pack, store_results
from opmatrix.service.runs import OPEN
from opmatrix.service.tables import now, run_columns, runs, shards
from opmatrix.service.verdicts import update_matrix

log = logging.getLogger(__name__)

AnyRow = Row[*tuple[Any, ...]]

_ids: BindParameter[Any] = bindparam("ids", expanding=True)
LOCKED_SHARDS = (
    select(
        shards,
        *run_columns.c["run_id", "backend", "profile", "target_id", "environment_id"],
        runs.c.as_of,
        runs.c.state.label("run_state"),
    )
    .select_from(shards.join(run_columns).join(runs))
    .order_by(shards.c.id)
    .with_for_update(of=shards)
)
_LOCK_SHARDS = LOCKED_SHARDS.where(shards.c.id.in_(_ids))
_LOCK_RUNS = (
    select(*runs.c["id", "state"])
    .where(runs.c.id.in_(_ids))
    .order_by(runs.c.id)
    .with_for_update(key_share=True)
)
_COLUMNS = select(*run_columns.c["id", "run_id", "total", "counts"]).where(
    run_columns.c.run_id.in_(_ids)
)
_SET_SHARDS = update(shards).where(shards.c.id.in_(_ids))
_SET_COLUMN = update(run_columns).where(run_columns.c.id == bindparam("column"))


class Posted(NamedTuple):
    key: str
    token_id: int | None
    claim: Claim
    results: list[tuple[str, CellKey, Packed]]  # each with its backend

    @classmethod
    def of(cls, key: str, token_id: int | None, delivery: Delivery) -> Self:
        """Packed at once: hundreds of waiting records would keep the garbage collector busy."""
        results = [(each.backend, key_of(each), pack(each)) for each in delivery.results]
        return cls(key, token_id, delivery.claim, results)


def deliver(db: Connection, batch: Sequence[Posted]) -> list[bool | Exception]:
    """For each delivery: True, or False if the same is already stored, or why it is refused."""
    senders = workers.identities(db, {posted.key for posted in batch})
    locked = lock_shards(db, {posted.claim.shard for posted in batch})
    keys = cell_keys(db, {cell_id for shard in locked.values() for cell_id in shard.cell_ids})
    outcomes: list[bool | Exception] = []
    accepted: dict[int, tuple[AnyRow, dict[int, Packed]]] = {}
    for posted in batch:
        try:
            # A worker that has started again may still have its predecessor's results to send.
            sender = workers.admit(senders.get(posted.key), posted.token_id, even_if_left=True)
            shard = claimed(locked, sender.id, posted.claim)
            if new := shard.state != "done" and shard.id not in accepted:
                accepted[shard.id] = shard, _by_cell(shard, keys, posted)
            outcomes.append(new)
        except (Refusal, UsageError) as refusal:
            outcomes.append(refusal)
    too_late = finish(db, accepted.values(), "done")
    for place, posted in enumerate(batch):
        if (shard_id := posted.claim.shard) in too_late:
            outcomes[place] = Conflict(f"run {locked[shard_id].run_id} was cancelled")
    return outcomes


def lock_shards(db: Connection, ids: Collection[int]) -> dict[int, AnyRow]:
    return {row.id: row for row in db.execute(_LOCK_SHARDS, {"ids": list(ids)})}


def claimed(locked: Mapping[int, AnyRow], worker_id: int, claim: Claim) -> AnyRow:
    shard = locked.get(claim.shard)
    if (
        shard is None
        or (shard.worker_id, shard.attempt) != (worker_id, claim.attempt)
        or shard.state == "abandoned"
    ):
        raise Conflict(f"attempt {claim.attempt} at shard {claim.shard} is not this worker's lease")
    return shard


def finish(
    db: Connection, ended: Collection[tuple[AnyRow, Mapping[int, Packed]]], state: str
) -> set[int]:
    """Close shards and store their results. Gives the ids of those whose run was cancelled."""
    if not ended:
        return set()
    # The lock on a run also orders its last two shards, so that one of them sees the end.
    states = db.execute(_LOCK_RUNS, {"ids": list({shard.run_id for shard, _ in ended})})
    going = [run_id for run_id, run_state in states if run_state in OPEN]
    added: dict[int, Counter[str]] = defaultdict(Counter)
    filed, closed = [], []
    for shard, found in ended:
        if shard.run_id in going:
            if shard.piece is not None:
                found = sweeps.gather(db, shard.column_id, shard.backend, shard.piece, found)
            origin = Origin(
                shard.profile, shard.target_id, shard.run_id, shard.as_of, shard.environment_id
            )
            filed += [(origin, cell_id, packed) for cell_id, packed in found.items()]
            added[shard.column_id].update(packed.status for packed in found.values())
            closed.append(shard.id)
            log_after_commit(
                db, log, logging.DEBUG, "run %d, shard %d: %s", shard.run_id, shard.id, state
            )
    if closed:
        db.execute(_SET_SHARDS, {"ids": closed, "state": state})
        _count(db, going, added)
        store_results(db, filed)
        update_matrix(db, filed)
    return {shard.id for shard, _ in ended}.difference(closed)


def _by_cell(shard: AnyRow, keys: Mapping[int, CellKey], posted: Posted) -> dict[int, Packed]:
    ids = {keys[cell_id]: cell_id for cell_id in shard.cell_ids}
    found = {key: packed for backend, key, packed in posted.results if backend == shard.backend}
    if found.keys() != ids.keys() or len(posted.results) != len(ids):
        raise UsageError(f"shard {shard.id} takes one result from {shard.backend} for each cell")
    return {ids[key]: packed for key, packed in found.items()}


def _count(db: Connection, run_ids: list[int], added: Mapping[int, Counter[str]]) -> None:
    changes, unfinished = [], set()
    for column_id, run_id, total, before in db.execute(_COLUMNS, {"ids": run_ids}).all():
        counts = Counter(before)
        if column_id in added:
            counts += added[column_id]
            changes.append({"column": column_id, "completed": counts.total(), "counts": counts})
        if counts.total() < total:
            unfinished.add(run_id)
    db.execute(_SET_COLUMN, changes)
    for run_id in set(run_ids) - unfinished:
        db.execute(update(runs).filter_by(id=run_id).values(state="done", finished=now()))
        log_after_commit(db, log, logging.INFO, "run %d is done", run_id)
