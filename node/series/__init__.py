"""From files to the stack to analyse, or to a refusal with its cause."""

from pleura.node.series.stack import Frame, Stack

__all__ = ["Frame", "Stack"]
