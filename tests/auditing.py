"""Shared by the tests of the audits that need no chain."""

import pytest

from mcmc_engine.errors import PerformanceWarning


def mended(call, message):
    with pytest.warns(PerformanceWarning, match=message) as caught:
        result = call()
    assert len(caught) == 1
    return result
