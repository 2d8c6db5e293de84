"""Read-only lists for the pages, REST and the metrics."""
