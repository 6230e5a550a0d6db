"""Runs methods over many patients, and reports how they differ."""
