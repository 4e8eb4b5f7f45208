"""A kernel's PTX under construction: registers, addresses and instructions."""
