"""What is remembered: REST API, runs, leases, storage, queries."""
