"""Is the difference between systems real?"""
