"""The two kinds of job, and the steps that they share."""
