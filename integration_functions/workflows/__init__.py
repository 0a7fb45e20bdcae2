"""The functions that template.yaml deploys, by topic."""
