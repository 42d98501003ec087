"""Which sites: strategy matching, site choice and routing."""
