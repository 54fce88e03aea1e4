"""A mark for the tests that Windows cannot run."""

import os

import pytest

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's signals, fork, locks or resource limits")
