"""Arithmetic and checks that both frameworks share. It needs numpy alone."""
