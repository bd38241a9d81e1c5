#!/usr/bin/env python3
"""Compares Stoker with other S3 servers, and measures its parts: docs/benchmarks.md."""

import sys

from benchmark.main import main

if __name__ == "__main__":
    sys.exit(main())
