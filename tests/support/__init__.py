"""What the tests and benchmarks share: real programs, the stand-in driver, and ways to read a scrape."""
