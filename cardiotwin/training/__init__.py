"""Trains the cardiac meta-model on a cohort."""
