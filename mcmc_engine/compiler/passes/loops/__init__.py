"""Turns a recorded loop into array operations, a scan, or statements that run pass by pass with a tape."""
