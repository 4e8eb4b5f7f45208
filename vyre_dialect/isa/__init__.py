"""Hardware facts as data. Nothing here imports xDSL or numpy."""
