"""The slices of a result, for the viewer on a job's page.

What is drawn is read from the SEG that was delivered. Only series with a result are shown: a worker has decoded those,
and a file that could crash a codec must never be decoded in the process that receives.
"""

from pleura.node.web.viewer.cache import SliceCache, why_no_slices
from pleura.node.web.viewer.guide import SliceGuide
from pleura.node.web.viewer.voxels import NoSlices

__all__ = ["NoSlices", "SliceCache", "SliceGuide", "why_no_slices"]
