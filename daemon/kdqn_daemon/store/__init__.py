"""Tables and migrations.

A module here declares its tables on schema.METADATA, beside plain functions that take a
connection. To add or change a table, also add the next revision in migrations/versions; a unit
test holds the two equal.
"""
