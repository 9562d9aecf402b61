"""The aclnn operators' declarations, a module for each family. ../declaration.py shows one.

A module is imported when one of its operators is first called.
"""
