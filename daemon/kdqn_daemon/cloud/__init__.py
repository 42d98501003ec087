"""Nova, Placement, Heat, notifications and Prometheus."""
