"""Recurrent cells written as equations, compiled into fast code."""
