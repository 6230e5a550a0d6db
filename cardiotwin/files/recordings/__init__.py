"""A recording's file, reduced to times at points."""
