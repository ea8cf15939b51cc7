"""Review in place: a local server for the report, which saves each edit and measures it at once."""
