"""Files as people save them.

``source`` opens a file and ``formats`` picks its reader. Text and workbooks go through
``layout`` (where the table starts) and ``grid`` (which rows are data); formats that
name their own columns go through ``records``. Both give a ``Table``, whose columns
``predictions`` and ``games`` give a meaning.
"""
