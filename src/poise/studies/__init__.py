"""Studies: scenarios by learners by seeds, run side by side and summed up."""
