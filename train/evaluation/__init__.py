"""Scoring versions of the weights on a data set, through the node's own inference path."""

from pleura.train.evaluation.comparison import Comparison, compare, fair_cases
from pleura.train.evaluation.lineup import Lineup
from pleura.train.evaluation.promotion import trial
from pleura.train.evaluation.scoring import Evaluation, evaluate

__all__ = ["Comparison", "Evaluation", "Lineup", "compare", "evaluate", "fair_cases", "trial"]
