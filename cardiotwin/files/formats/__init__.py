"""One module per family of files. `mesh_formats` and `recording_formats` choose among their readers."""
