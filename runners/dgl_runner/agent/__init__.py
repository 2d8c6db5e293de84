"""The runner's life: say hello, claim a job, run the attempt, report."""
