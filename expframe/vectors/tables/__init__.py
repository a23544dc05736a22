"""The formats that keep their words apart from one matrix, whose rows are read in any order."""
