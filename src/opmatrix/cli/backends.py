"""`opmatrix backends`: list the backends, and why any is unavailable."""

import argparse

from opmatrix.cli.terminal import open_console, say
from opmatrix.opdb.records import Target
from opmatrix.runners.backends.native.compiler import INCLUDE
from opmatrix.runners.loading import backend_names
from opmatrix.runners.pool import Pool, default_jobs


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "`--backend` also takes a file of kernels: .py, .c, .cpp, .cu or .so."
    parser.add_argument(
        "--include-dir", action="store_true", help="print the folder that holds opmatrix.h and exit"
    )


def main(options: argparse.Namespace) -> int:
    if options.include_dir:
        print(INCLUDE.resolve())
        return 0
    with Pool(default_jobs()) as pool:
        probed = pool.probe(backend_names())
    console = open_console()
    width = max(map(len, probed)) + 2
    for name, found in probed.items():
        if isinstance(found, Target):
            versions = ", ".join(" ".join(pair) for pair in found.versions.items())
            state, text = ("available    ", "green"), f"{found.device} ({versions})"
        else:
            state, text = ("unavailable  ", "yellow"), str(found)
        say(console, (name.ljust(width), "bold"), state, text)
    return 0
