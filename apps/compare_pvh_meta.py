"""Compares meta with PVH over a study: python apps/compare_pvh_meta.py STUDY --out DIR [--scheduler ADDRESS]

It takes every option of `cardiotwin compare`.
"""

import sys

from cardiotwin.cli import main

if __name__ == "__main__":
    sys.exit(main(["compare", "--methods=meta,pvh", *sys.argv[1:]]))
