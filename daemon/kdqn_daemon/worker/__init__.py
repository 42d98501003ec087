"""The process that talks to the database and the cloud."""
