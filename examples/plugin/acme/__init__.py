"""An example of a project that brings its own dialect and pass."""
