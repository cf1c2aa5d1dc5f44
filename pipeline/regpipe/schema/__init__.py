"""Descriptions of columns, tables and findings, which every layer shares."""
