"""Options that several commands share, and the prompt that fills in missing ones."""
