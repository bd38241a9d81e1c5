#!/usr/bin/env python3
"""Runs three Garage nodes and two Stoker nodes on loopback until Ctrl-C: docs/cluster.md."""

import sys

from cluster.main import main

if __name__ == "__main__":
    sys.exit(main())
