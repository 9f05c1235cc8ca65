"""Which settings move the scores?"""
