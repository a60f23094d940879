"""Files as people save them.

``source`` opens and decodes a file, and ``formats`` picks its reader. Text and
workbooks go through ``grid``, which finds the table among their rows. Parquet, JSON and
ARFF state their columns and types, and go through ``typed``. Both give a ``Table``.
Then there is a module for each kind of table: ``predictions``, ``codes``, ``games``
(with ``roles``, ``sides`` and ``mirrors``), ``rankings`` and ``datasets``.
"""
