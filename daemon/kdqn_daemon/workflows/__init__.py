"""Which node and when: workflow readers and schedulers."""
