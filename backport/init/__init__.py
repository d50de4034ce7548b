"""`backport init`: writes a first configuration, and converts other backport tools' settings."""
