"""This machine: its hardware, disk, work folder and caches."""
