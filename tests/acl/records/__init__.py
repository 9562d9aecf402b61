"""Test data for the aclnn operators that are composites, a module for each family.

test_every_operator.py runs every record.
docs/internals/adding_an_aclnn_operator.md shows how to write one.
"""

import importlib
import pkgutil

from acl.records.record import RECORDS

__all__ = ["RECORDS"]

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
