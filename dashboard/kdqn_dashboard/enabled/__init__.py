"""Link the file here into openstack_dashboard/local/enabled."""
