"""Files as people save them.

A file passes through ``source`` (bytes to rows of cells), ``layout`` (where the table
starts) and ``table`` (rows to columns). The other readers give the columns a meaning.
"""
