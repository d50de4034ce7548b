"""Everything that picking does to the user's checkout, and the guards against losing work there."""
