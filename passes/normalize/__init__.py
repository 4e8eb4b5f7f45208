"""From every source dialect to the one normal form: loops, loads, stores and scalar arithmetic."""
