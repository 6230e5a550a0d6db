"""Usage: run_gmsh.py OUT.npz X_MM Y_MM Z_MM. Meshes a box with about one node per mm^3. TorchCor installs Gmsh."""

import sys

import gmsh
import numpy as np

gmsh.initialize()
gmsh.model.occ.addBox(0, 0, 0, *map(float, sys.argv[2:]))
gmsh.model.occ.synchronize()
options = {"General.Terminal": 0, "Mesh.Algorithm3D": 10, "Mesh.MeshSizeMin": 0.9, "Mesh.MeshSizeMax": 0.9}
for name, value in options.items():
    gmsh.option.setNumber(name, value)
gmsh.model.mesh.generate(3)
tags, coordinates, _ = gmsh.model.mesh.getNodes()
tets = np.searchsorted(np.sort(tags), gmsh.model.mesh.getElementsByType(4)[1]).reshape(-1, 4)
np.savez(sys.argv[1], points_mm=coordinates.reshape(-1, 3)[np.argsort(tags)], tets=tets)
