"""Calls that communicate."""

RECORDS = []
