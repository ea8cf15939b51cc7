"""Where the organs are, and which uptake is theirs."""
