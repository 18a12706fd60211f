"""Studies: their files, the runner, the result store and the measures."""
