"""The learned parts of the methods that ours is compared with: the paper's networks, and the scar prior of PVH."""
