"""Telling people and programs. Use cases put alerts in the outbox, and these modules word and send them."""
