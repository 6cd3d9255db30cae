"""What each engine can read, and the SQL that tells it how."""
