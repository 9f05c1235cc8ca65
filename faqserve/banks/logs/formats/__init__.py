"""Each module here defines one `FORMAT`, unless its name starts with an underscore.

`--help` imports them all, so they import heavy libraries late.
"""
