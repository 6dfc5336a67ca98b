"""The DICOM node: from received images to delivered results."""
