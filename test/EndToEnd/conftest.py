import collections

from harness import BIN, RUNTIME_BIN


def pytest_collection_modifyitems(items):
    """The sanitized runtime is slow, so it runs every fifth form of each test."""
    if RUNTIME_BIN == BIN:
        return
    forms = collections.defaultdict(list)
    for item in items:
        forms[item.function].append(item)
    items[:] = [item for group in forms.values() for item in group[:: 5 if len(group) > 10 else 1]]
