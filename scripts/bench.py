#!/usr/bin/env python3
"""Runs Stoker, MinIO and SeaweedFS in turn on loopback and compares them: docs/benchmarks.md."""

import sys

from benchmark.main import main

if __name__ == "__main__":
    sys.exit(main())
