"""The classic partial volume corrections, for regions that a user gives."""
