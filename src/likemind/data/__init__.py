"""The data repository.

The modules at this level are `Dataset` and what it is made of. Data reaches it in three steps:
`readers` turn files into tables, `tables` say what their columns and cells mean, and `intake`
decides which rows count. `demo` generates a dataset.
"""
