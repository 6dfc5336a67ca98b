"""The networks, and how to run them on a volume. No DICOM, no database, no sockets."""
