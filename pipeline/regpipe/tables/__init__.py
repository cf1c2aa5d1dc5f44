"""The core's arrays -> the result tables.

Until they are written, tables about groups name a group by `.group`, its row in `Summary.keys`.
"""
