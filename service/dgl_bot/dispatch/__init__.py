"""What a runner's call does: register, claim a job, fetch its source, report."""
