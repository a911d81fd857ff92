"""The report on one job or pod: what it asked for, what it used, its verdict, and what to ask for next time."""
