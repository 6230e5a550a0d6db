"""Virtual patients: hearts, tissue and recordings."""
