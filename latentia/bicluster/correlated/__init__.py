"""Groups of rows in a table whose columns are correlated."""
