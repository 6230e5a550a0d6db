"""The patient folder, and what its pacing table and settings declare."""
