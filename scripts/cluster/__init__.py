"""Garage and Stoker nodes on loopback, for `make cluster`, the tests and the benchmark."""
