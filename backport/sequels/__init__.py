"""What the source branch did to a change after it landed."""
