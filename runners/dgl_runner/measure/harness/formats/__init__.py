"""What other harnesses write, in a module each.

A module has a `NAME`, and `read`, which gives entries. One for JSON has `fits(document)`, and reads that
document. One for text reads the lines, and gives nothing if they are not its own. `results_file` lists them.
"""
