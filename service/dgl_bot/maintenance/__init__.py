"""What the passing of time does: lapsed leases, retention, and replicas that come and go."""
