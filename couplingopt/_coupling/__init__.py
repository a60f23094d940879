"""The coupling problem as users meet it: labelled input, results, verification."""
