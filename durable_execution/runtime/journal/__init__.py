"""What the service has stored, and the writing of more. Nothing here knows of workflow tasks or tokens."""
