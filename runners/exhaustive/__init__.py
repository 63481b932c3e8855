"""The `exhaustive` check: examining a piece of a sweep, and gathering and keeping the pieces."""
