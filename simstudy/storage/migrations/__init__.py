"""Converts folders of earlier formats when they are opened."""
