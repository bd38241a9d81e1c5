#!/usr/bin/env python3
"""Compares Stoker with MinIO and SeaweedFS, and measures it over Garage: docs/benchmarks.md."""

import sys

from benchmark.main import main

if __name__ == "__main__":
    sys.exit(main())
