"""The data in test cases.

A case id must give the same bytes on any machine and in any later release. So fills use only raw
random bits and correctly rounded operations, and a released fill never changes: add a new one.
"""
