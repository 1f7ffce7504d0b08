"""The steps of a run, its folder, and what is done with a finished one."""
