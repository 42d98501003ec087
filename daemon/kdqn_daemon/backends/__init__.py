"""What kdqn commands do with the database and the cloud. The worker uses some of it too."""
