"""The logs of attempts: compressed chunks, read by line or by byte."""
