"""What rankings, choices and datasets share: rank matrices, columns, equal rows."""
