"""The `exhaustive` check: which inputs it has, how most are judged cheaply, how pieces merge."""
