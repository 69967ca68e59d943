"""OCR and speech recognition: one CTC network behind two front ends.

A front end turns a file into a feature map, and from there on the two tasks are the same.
"""
