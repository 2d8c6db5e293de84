"""The stages that sample: neighbours, and the negatives and excluded edges of link prediction."""
