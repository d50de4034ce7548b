"""The values that the other packages pass around and store: picks, runs, findings and evidence."""
