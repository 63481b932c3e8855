"""The arguments of witnesses, where an operator needs its own. A module declares `FRAMES`."""
