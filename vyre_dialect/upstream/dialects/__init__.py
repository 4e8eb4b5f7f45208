"""The ops and syntax that xDSL lacks, by dialect."""
