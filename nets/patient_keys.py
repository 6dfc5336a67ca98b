"""The keys by which data sets and model cards name patients."""

import hashlib


def patient_key(identity: str) -> str:
    """The key of a Patient ID or another name. It ignores case, which converters from DICOM to NIfTI may change."""
    return hashlib.sha256(f"pleura patient {identity.strip().casefold()}".encode()).hexdigest()[:16]
