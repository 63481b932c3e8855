"""`opmatrix repro`: run one case again, explain it, and write a stand-alone script."""

import argparse
import re
from collections import deque
from pathlib import Path

from opmatrix.cli.options import add_backends, add_profile, add_timeout, profile_from
from opmatrix.cli.output_files import check_writable, write_whole
from opmatrix.cli.single import investigate_worst, overall, report
from opmatrix.cli.terminal import open_console, print_field
from opmatrix.opdb.cases import parse_case
from opmatrix.opdb.names import UsageError
from opmatrix.runners.earlier_calls import replay_case
from opmatrix.runners.isolation.supervisor import Supervisor
from opmatrix.runners.script import script_of
from opmatrix.runners.trial import Bench, Finding

_CASE_ID = re.compile(r"\s*v\d+(/[^/]+){5}")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CASE_ID --backend B... [options]"
    parser.add_argument(
        "words",
        nargs="*",
        action="extend",
        default=[],
        metavar="CASE_ID",
        help="as a run or the matrix shows it",
    )
    add_backends(parser, required=True, until=_CASE_ID.match)
    add_profile(parser)
    add_timeout(parser)
    parser.add_argument(
        "--after", metavar="CASE_ID", help="run this case first, in the same kernel process"
    )
    parser.add_argument(
        "--script",
        type=Path,
        metavar="FILE",
        help="write a script that makes the shrunk call; for JAX and PyTorch it needs no opmatrix",
    )


def main(options: argparse.Namespace) -> int:
    if len(options.words) != 1:
        raise UsageError("name one case id, as a run or the matrix shows it")
    case, console, statuses = parse_case(options.words[0]), open_console(), []
    earlier = options.after and parse_case(options.after)
    if options.script:
        if earlier:
            raise UsageError("--script writes one call, so it cannot be combined with --after")
        if len(options.backends) > 1:
            raise UsageError("--script is for one backend at a time")
        if options.script.resolve() == Path(options.backends[0]).resolve():
            raise UsageError("--script would overwrite the backend's own file")
        check_writable(options.script)
    for spec in options.backends:
        with Supervisor(spec, options.timeout) as executor:
            bench = Bench(executor, case.dtype.name, profile_from(options, executor.target))
            if earlier:
                replay_case(bench, earlier)
            (trial,) = deque(bench.run_case(case), maxlen=1)
            if earlier and not trial.ok:  # repeating or shrinking the call would lose the state
                finding: Finding | None = Finding.from_trial(trial, trial.cause)
            else:
                finding = investigate_worst(bench, trial)
            statuses.append(report(console, executor.target.backend, trial, finding))
        if options.script:
            write_whole(options.script, script_of(spec, bench.dtype, trial, finding))
            print_field(console, "script", str(options.script))
    return overall(statuses)
