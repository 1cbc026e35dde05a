"""Finding, fetching and reading users' data."""
