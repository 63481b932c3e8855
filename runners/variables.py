"""The environment variables that two runs must share for one to resume the other."""

import os
from fnmatch import fnmatchcase

# These differ from one terminal, log-in or batch job to the next. Any other variable counts.
_OF_A_SESSION = (
    *("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "DISPLAY", "WINDOW*", "STY", "TMUX*"),
    *("*TERM*", "SSH_*", "GPG_TTY", "XDG_SESSION_*", "DBUS_*", "VSCODE_*", "SLURM*", "PBS_*"),
)


def get_relevant_variables() -> list[tuple[str, str]]:
    """The environment variables that a result may depend on."""
    return sorted(
        (name, value)
        for name, value in os.environ.items()
        if not any(fnmatchcase(name, glob) for glob in _OF_A_SESSION)
    )
