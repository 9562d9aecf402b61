"""The layout of the records and the references."""

import kernel_records
from support import run_python

from foothill import catalog


def test_each_record_of_the_catalog_has_test_data():
    assert set(catalog.RECORDS) <= set(kernel_records.RECORDS), "add it to tests/kernel_records"


def test_importing_a_reference_s_module_does_not_hide_its_function():
    """Python binds a submodule to its package on first import, so this needs a fresh process."""
    run_python(
        """
        import importlib, inspect, pkgutil
        from foothill import reference

        for module in pkgutil.iter_modules(reference.__path__):
            importlib.import_module(f"foothill.reference.{module.name}")
        for name in reference.__all__:
            assert inspect.isfunction(getattr(reference, name)), name
        """
    )
