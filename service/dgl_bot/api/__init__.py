"""HTTP for machines: webhooks, REST and the runners' endpoints."""
