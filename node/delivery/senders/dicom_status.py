"""The meaning of the status codes that C-STORE and STOW-RS share."""

from pleura.node.connections import Rejected, Unavailable

DUPLICATE = 0x0111
"""The status with which a strict PACS answers an object that it already has. It counts as success."""


def failure(status: int) -> Exception:
    """Treat "out of resources", "processing failure" and "not authorised" as temporary, and other failures as final."""
    is_temporary = status >> 8 == 0xA7 or status in (0x0110, 0x0124, 0x0213)
    return (Unavailable if is_temporary else Rejected)(f"it answered DICOM status {status:04X}")
