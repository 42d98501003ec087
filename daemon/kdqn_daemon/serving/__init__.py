"""The process that answers Nova."""
