"""`run --where`: the lines of a job that leak, take the time or wait."""
