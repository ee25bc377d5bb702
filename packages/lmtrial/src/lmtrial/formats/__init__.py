"""What is stored, by version, and the way from each version to the working types and back.

No other folder knows a version. A released module never changes what it reads.
"""
