"""Calls that communicate."""
