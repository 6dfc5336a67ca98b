"""The two papers' tables, rerun through pleura's own training: `python -m bench.papers --help`."""
