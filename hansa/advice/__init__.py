"""Help before a run: how a file will be read, a first job, and what is wrong with one."""
