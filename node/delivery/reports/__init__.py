"""What a reporting system is told: `content` gathers it, and `oru` and `bundle` encode it in HL7 v2 and in FHIR."""
