"""The way down from source to PTX."""
