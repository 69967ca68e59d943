"""Reading lines of text and hearing speech: one CTC network behind two front ends.

A front end turns a file into a `picture`, and from there on the two tasks are the same.
"""
