"""The comparison behind `make bench`."""
