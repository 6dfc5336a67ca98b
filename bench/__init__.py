"""Benchmarks, each beside its peer in the same run: `python -m bench --help`.

A benchmark is a module, named in `bench.__main__.BENCHMARKS`, with `run(session: Session) -> Iterator[Row]`.
"""
