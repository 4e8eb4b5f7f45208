"""From loop nests to whole-array statements."""
