"""What people look at: the maps and charts that the viewer shares, and the page that needs no display."""
