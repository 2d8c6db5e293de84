"""What is worked out from results: flaky tests, change points, a bisection's search, error excerpts."""
