"""Meshes, recordings and patient folders in; results out. Inside, lengths are mm and times ms."""

from cardiotwin.files.atomic import atomic_file, atomic_folder, check_output_folder
from cardiotwin.files.beats import BeatWriter, check_beats_path, write_beats
from cardiotwin.files.meshes.mesh import Mesh
from cardiotwin.files.meshes.reader import read_mesh
from cardiotwin.files.meshes.vtu import write_mesh
from cardiotwin.files.patients.patient import Patient, lay_out_patient, read_patient, write_patient
from cardiotwin.files.recordings.recording import Recording
from cardiotwin.files.sites import Sites, read_sites, write_sites
from cardiotwin.files.units import MM_PER_UNIT

__all__ = [
    "MM_PER_UNIT",
    "BeatWriter",
    "Mesh",
    "Patient",
    "Recording",
    "Sites",
    "atomic_file",
    "atomic_folder",
    "check_beats_path",
    "check_output_folder",
    "lay_out_patient",
    "read_mesh",
    "read_patient",
    "read_sites",
    "write_beats",
    "write_mesh",
    "write_patient",
    "write_sites",
]
