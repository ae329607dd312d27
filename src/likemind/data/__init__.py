"""`Dataset` and its parts. `frames` builds one from tables, and `demo` generates one."""
