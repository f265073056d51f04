def pytest_collection_modifyitems(items):
    """The design's tests need few kernels: one worker runs those while the other compiles."""
    items.sort(key=lambda item: not item.nodeid.startswith("tests/design"))
