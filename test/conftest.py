"""Runs a share of the forms of each parametrized test, where all would take too long."""

import collections
import os
import pathlib
import zlib

# The tests leave the user's own cache alone.
os.environ["SCALELOOM_PLAN_CACHE"] = str(pathlib.Path(__file__).parents[1] / "build/test/plans")


def pytest_collection_modifyitems(items):
    """With SCALELOOM_TEST_SHARE=7/4, each test's forms are cut into 4 shares; share 7 % 4 runs."""
    turn, shares = map(int, os.environ.get("SCALELOOM_TEST_SHARE", "0/1").split("/"))
    forms = collections.defaultdict(list)
    for item in items:
        forms[item.function].append(item)
    chosen = set()
    for group in forms.values():
        # Shuffled, or every form in a share could have the same value of the last parameter.
        group.sort(key=lambda item: zlib.crc32(item.name.encode()))
        step = min(shares, len(group))
        chosen.update(group[turn % step :: step])
    items[:] = [item for item in items if item in chosen]
