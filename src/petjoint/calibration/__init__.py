"""A scanner's resolution and recovery, from a scan of the NEMA phantom."""
