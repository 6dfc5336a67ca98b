"""The audit trail: finding its entries, and forwarding them to a syslog server as DICOM audit messages."""
