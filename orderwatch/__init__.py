"""Orderwatch puts the few orders that deserve a look in front of a person."""
