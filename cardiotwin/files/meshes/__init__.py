"""A mesh file, tidied, with its regions, labels, fibres and imaged scar."""
