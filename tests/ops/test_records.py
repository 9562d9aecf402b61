"""The generic tests reach every operator that the commands offer."""

import kernel_records

from foothill import catalog


def test_each_record_of_the_catalog_has_test_data():
    assert set(catalog.RECORDS) <= set(kernel_records.RECORDS), "add it to tests/kernel_records"
