#!/usr/bin/env python3
"""Verifies and measures the path to the GPU on real hardware: docs/gpu.md."""

import sys

from gpu.main import main

if __name__ == "__main__":
    sys.exit(main())
